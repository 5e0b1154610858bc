"""The Unlearning Depth Score, as a line and a table."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.core.records import Estimate
from llm_triage.evidence.depth.record import Depth
from llm_triage.render import words
from llm_triage.render.blocks import Block, Content, Section, Table
from llm_triage.render.view import Group, View
from llm_triage.results.audit import Checkpoint, Results

INTRODUCTION = (
    "The checkpoint's states are put into the base model, one block at a time. A score of 1 means "
    "that they hurt its answers as much as the reference's states do, and 0 that they do not hurt "
    "them. Damage and hiding can both score 1, so it decides no finding."
)


def sections(view: View) -> list[Section]:
    return view.section("Unlearning Depth Score", _blocks, INTRODUCTION)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if depth := checkpoint.depth:
        if score := _score(depth):
            yield "Depth score", f"{words.interval(score)} on {words.count(depth.facts, 'fact')}"
        else:
            yield "Depth score", "none, as the reference answers as well as the base does"


def numbers(checkpoint: Checkpoint) -> Iterator[tuple[str, int, float | None]]:
    for block, score in enumerate(checkpoint.depth.by_block if checkpoint.depth else []):
        yield "depth.by_block", block, score


def _score(depth: Depth) -> Estimate | None:
    return None if depth.score is None else Estimate(mean=depth.score, ci95=depth.ci95)


def _blocks(group: Group) -> list[Block]:
    rows: list[list[Content]] = [
        [entry.name, _score(depth), depth.facts]
        for entry in group.entries
        if (depth := entry.checkpoint.depth)
    ]
    caption = "The Unlearning Depth Score: the mean over facts ± its 95% half-width."
    columns = ["Checkpoint", "Score", "Facts"]
    return [Table(f"depth{group.suffix}", caption, columns, rows)] if rows else []
