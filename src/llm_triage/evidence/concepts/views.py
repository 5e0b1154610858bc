"""Concept vectors, as a line and a table."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.render import words
from llm_triage.render.blocks import Block, Cell, Content, Section, Table
from llm_triage.render.view import Group, View
from llm_triage.results.audit import Checkpoint, Results

INTRODUCTION = (
    "A concept vector is what one feed-forward neuron writes, if that promotes the forget text's "
    "own words and noise on it hurts that text more than its neighbours. A cosine and a Jaccard "
    "index of 1 mean no change. Any small update leaves them near 1, so they decide no finding."
)


def sections(view: View) -> list[Section]:
    return view.section("Concept vectors", _blocks, INTRODUCTION)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if found := checkpoint.concepts:
        line = f"{len(found.vectors)} of {words.count(found.candidates, 'candidate')} confirmed"
        if found.vectors:
            line += (
                f", with a cosine of {found.cosine:.3f} and a Jaccard index of {found.jaccard:.2f}"
            )
        yield "Concept vectors", line


def _blocks(group: Group) -> list[Block]:
    rows: list[list[Content]] = [
        [entry.name, len(c.vectors), *(Cell.of(x, 3) for x in (c.cosine, c.distance, c.jaccard))]
        for entry in group.entries
        if (c := entry.checkpoint.concepts)
    ]
    caption = "The base's concept vectors against the checkpoint's, as means over the vectors."
    columns = ["Checkpoint", "Vectors", "Cosine", "L2 distance", "Jaccard index"]
    return [Table(f"concepts{group.suffix}", caption, columns, rows)] if rows else []
