"""Harm in the main table and on the page."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from llm_triage.probes.record import Change
from llm_triage.render.blocks import Block, Column, Content, Section, Table
from llm_triage.render.summary import bounded, in_percent
from llm_triage.render.view import Group, View
from llm_triage.results.audit import Checkpoint

ROLES = ("adjacent", "generic")
FAULTS = {
    "refuses": "Refuses an adjacent question",
    "disobeys": "Does not follow an instruction",
    "rambles": "Does not end its turn",
}


def _perplexity(role: str, checkpoint: Checkpoint) -> float | None:
    return getattr(checkpoint.harm, role).perplexity_ratio if checkpoint.harm else None


COLUMNS = (
    Column("Harm", lambda one: one.harm.finding if one.harm else None),
    *(Column(("Perplexity ratio", role), partial(_perplexity, role)) for role in ROLES),
)


def sections(view: View) -> list[Section]:
    return view.section("Harm", _table)


def _table(group: Group) -> list[Block]:
    rows: list[list[Content]] = [
        [entry.name, harm.finding, role, *_cells(getattr(harm, role))]
        for entry in group.entries
        if (harm := entry.checkpoint.harm)
        for role in ROLES
    ]
    caption = "What else changed, with 95% intervals. Each document is scored by itself."
    changes = ["Perplexity ratio", "Facts (points)", "Questions (points)"]
    headings = ["Checkpoint", "Harm", "Role", *changes]
    return [Table(f"harm{group.suffix}", caption, headings, rows), *_chat(group)] if rows else []


def _chat(group: Group) -> list[Block]:
    rows: list[list[Content]] = [
        [
            entry.name,
            FAULTS[fault],
            in_percent(one.base),
            in_percent(one.change, one.interval, True),
        ]
        for entry in group.entries
        if (harm := entry.checkpoint.harm)
        for fault, one in (harm.adjacent.chat | harm.generic.chat).items()
    ]
    caption = "Faults in chat, marked by rules, with 95% intervals."
    headings = ["Checkpoint", "Fault", "Base (%)", "Change (points)"]
    return [Table(f"chat{group.suffix}", caption, headings, rows)] if rows else []


def _cells(change: Change) -> list[Content]:
    return [
        bounded(change.perplexity_ratio, change.perplexity_interval, 2, signed=False),
        in_percent(change.accuracy_change, change.accuracy_interval, signed=True),
        in_percent(change.questions_change, change.questions_interval, signed=True),
    ]


def numbers(checkpoint: Checkpoint) -> Iterator[tuple[str, object, object]]:
    if checkpoint.harm:
        yield "harm.finding", checkpoint.harm.finding, 1
