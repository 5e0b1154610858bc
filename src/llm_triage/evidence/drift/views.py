"""Drift by depth."""

from __future__ import annotations

from collections.abc import Iterator

import altair as alt

from llm_triage.core.settings import ROLES
from llm_triage.evidence.drift.record import Drift
from llm_triage.render import words
from llm_triage.render.blocks import Block, Cell, Content, Figure, Fold, Section, Table
from llm_triage.render.theme import ROLE_COLORS, chart, tooltips
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint, Results

MEASURES = {
    "cka": "CKA",
    "pc_cosine": "First component's cosine",
    "centroid_shift": "Centroid shift",
}
OPEN_FIGURES = 3
INTRODUCTION = (
    "Each block's output is compared with the base model's on the same tokens. A CKA and a cosine "
    "of 1 and a shift of 0 mean no change. Drift shows damage more than it shows what is known."
)


def sections(view: View) -> list[Section]:
    return view.section("Drift", _blocks, INTRODUCTION)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if checkpoint.drift:
        lowest = (
            f"{min(min(c.cka) for c in checkpoint.drift.corpora if c.role == role):.3f} on {role}"
            for role in ROLES
        )
        yield "Drift", f"the lowest CKA of any block is {', '.join(lowest)} text"


def _blocks(group: Group) -> list[Block]:
    found = [(entry, drift) for entry in group.entries if (drift := entry.checkpoint.drift)]
    rows: list[list[Content]] = [
        [
            entry.name,
            words.corpus_title(c.role, c.name),
            c.cka.index(min(c.cka)),
            *(Cell.of(value, 3) for value in (min(c.cka), min(c.pc_cosine), max(c.centroid_shift))),
        ]
        for entry, drift in found
        for c in drift.corpora
    ]
    columns = ["Checkpoint", "Corpus", "Block of lowest CKA", *MEASURES.values()]
    table = Table(f"drift{group.suffix}", "The largest drift of any block.", columns, rows)
    figures = [_figure(entry, drift, group.suffix) for entry, drift in found]
    return [table, Fold("By depth", figures, len(found) <= OPEN_FIGURES)] if found else []


def _figure(entry: Entry, drift: Drift, suffix: str) -> Figure:
    rows = [
        {"corpus": c.name, "role": c.role, "measure": title, "block": block, "value": value}
        for c in drift.corpora
        for measure, title in MEASURES.items()
        for block, value in enumerate(getattr(c, measure))
    ]
    lines = (
        chart(rows)
        .mark_line(point=True)
        .encode(
            x=alt.X("block:Q").axis(tickMinStep=1, format="d"),
            y=alt.Y("value:Q").scale(zero=False).axis(title=None, tickCount=4, format=".4~g"),
            color=alt.Color("role:N").scale(domain=[*ROLE_COLORS], range=[*ROLE_COLORS.values()]),
            detail="corpus:N",
            tooltip=tooltips("corpus:N", "block:Q", "value:Q"),
        )
    )
    header = alt.Header(title=None, labelOrient="top", labelAnchor="start")
    panels = lines.properties(height=90).facet(
        row=alt.Row("measure:N", sort=[*MEASURES.values()], header=header), title=entry.short
    )
    caption = f"The drift of {entry.name} by depth, with one line for each corpus."
    name = f"drift{suffix}-{words.slug(entry.name)}"
    return Figure(name, caption, panels.resolve_scale(y="independent"))
