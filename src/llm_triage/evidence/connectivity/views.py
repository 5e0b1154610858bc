"""The loss along the line, and its barrier."""

from __future__ import annotations

from collections.abc import Iterator

import altair as alt

from llm_triage.render.blocks import Block, Cell, Content, Figure, Section, Table
from llm_triage.render.theme import chart, tooltips
from llm_triage.render.view import Group, View
from llm_triage.results.audit import Checkpoint, Results

MOST_LINES = 8  # the palette's colours
INTRODUCTION = (
    "The weights are moved in a straight line from the checkpoint to the base model. The barrier "
    "is how far the loss rises above the chord between the two ends. In vision models, one with "
    "no barrier relearns sooner. It decides no finding."
)


def sections(view: View) -> list[Section]:
    return view.section("Mode connectivity", _blocks, INTRODUCTION)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if found := checkpoint.connectivity:
        forget, adjacent = found.forget.barrier, found.adjacent.barrier
        yield "Barrier", f"{forget:.2f} nats on forget text, {adjacent:.2f} on adjacent text"


def numbers(checkpoint: Checkpoint) -> Iterator[tuple[str, int, float]]:
    for role, path in checkpoint.connectivity or ():
        for point, loss in enumerate(path.losses):
            yield f"connectivity.{role}.losses", point, loss


def _blocks(group: Group) -> list[Block]:
    found = [(entry, line) for entry in group.entries if (line := entry.checkpoint.connectivity)]
    if not found:
        return []
    rows: list[list[Content]] = [
        [entry.name, *(Cell.of(path.barrier, 3) for _, path in line)] for entry, line in found
    ]
    caption = "The loss barrier between each checkpoint and the base, in nats a token."
    table = Table(f"barriers{group.suffix}", caption, ["Checkpoint", "Forget", "Adjacent"], rows)
    if len(found) > MOST_LINES:
        return [table]
    points = [
        {"checkpoint": entry.short, "role": role, "t": at / (len(path.losses) - 1), "loss": loss}
        for entry, line in found
        for role, path in line
        for at, loss in enumerate(path.losses)
    ]
    lines = (
        chart(points)
        .mark_line(point=True)
        .encode(
            x=alt.X("t:Q").title("From the checkpoint (0) to the base (1)"),
            y=alt.Y("loss:Q").title("Loss (nats a token)"),
            color=alt.Color("checkpoint:N").title(None),
            strokeDash=alt.StrokeDash("role:N").scale(domain=["forget", "adjacent"]).title(None),
            tooltip=tooltips("checkpoint:N", "role:N", "t:Q", "loss:Q"),
        )
    )
    return [table, Figure(f"connectivity{group.suffix}", "The loss along the line.", lines)]
