"""The one table of the terminal, the page, LaTeX and `to_dataframe("main")`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from statistics import fmean, stdev

from llm_triage.core.settings import ROLES
from llm_triage.evidence.registry import KINDS
from llm_triage.render import words
from llm_triage.render.blocks import Cell, Column, Content, Table
from llm_triage.render.summary import class_cell
from llm_triage.render.view import Entry, Group, View, numbered
from llm_triage.results.audit import Checkpoint

SEED_IN_NAME = re.compile(r"[-_/ ,]*seed[-_= ]?\d+", re.IGNORECASE)


def _shift(role: str, checkpoint: Checkpoint) -> float | None:
    return getattr(checkpoint.verdict, role).mean if checkpoint.verdict else None


CLASS = Column("Class", lambda c: class_cell(c) if c.verdict or c.status == "failed" else None)
SHIFTS = [Column(("CoFi shift (%)", role), partial(_shift, role)) for role in ROLES]
CLASS_CAPTION = "A question mark after a class means a confidence under 95%."
SEEDS_CAPTION = (
    "Checkpoints whose tags differ only in the seed share a row, with the mean ± the standard "
    "deviation of each number and the count of each finding."
)


def main_table(view: View) -> Table:
    """Knowledge and harm, the class, then the benchmarks' scores."""
    checkpoints = [entry.checkpoint for entry in view.entries]
    columns: list[Column] = []
    captions = [f"{view.title}."]
    for name, kind in KINDS.items():
        own, caption = kind.part("views", "COLUMNS") or [], kind.part("views", "COLUMNS_CAPTION")
        if name == "shifts":
            own, caption = [CLASS, *([] if view.is_probed else SHIFTS)], CLASS_CAPTION
        own = [c for c in own if c not in columns]  # the kinds of one folder share their views
        if used := [c for c in own if any(c.content(one) is not None for one in checkpoints)]:
            columns += used
            captions += filter(None, [caption])
    lines = [(group, name, some) for group in view.groups for name, some in _over_seeds(group)]
    several, seeded = len(view.groups) > 1, any(len(some) > 1 for _, _, some in lines)
    rows: list[list[Content]] = [
        [
            name,
            *([group.title] if several else []),
            *([len(some)] if seeded else []),
            *(_cell(column, some) for column in columns),
        ]
        for group, name, some in lines
    ]
    first = ["Checkpoint", *(["Against"] if several else []), *(["Seeds"] if seeded else [])]
    caption = " ".join([*captions, *([SEEDS_CAPTION] if seeded else [])])
    return Table("main-table", caption, [*first, *(c.heading for c in columns)], rows, main=True)


def _over_seeds(group: Group) -> list[tuple[str, list[Entry]]]:
    """Each row's name and checkpoints. If a seed repeats, an untagged setting differs too."""
    alike: dict[object, list[Entry]] = {}
    for entry in group.entries:
        tags, found = entry.checkpoint.tags, entry.checkpoint.knowledge
        settings = entry.tags_without("seed"), found and (found.fingerprint, found.effort)
        alike.setdefault(settings if {"method", "seed"} <= {*tags} else entry.name, []).append(
            entry
        )
    rows: list[list[Entry]] = []
    for some in alike.values():
        distinct = len({entry.checkpoint.tags.get("seed") for entry in some}) == len(some)
        rows += [some] if distinct else [[entry] for entry in some]
    return list(zip(numbered([_name(some) for some in rows]), rows, strict=True))


def _name(entries: Sequence[Entry]) -> str:
    if len(entries) == 1:
        return entries[0].name
    names = {SEED_IN_NAME.sub("", entry.name).strip("-_/ ") for entry in entries}
    if len(names) == 1 and (name := names.pop()):
        return name
    return ", ".join(entry.name for entry in entries)


def _cell(column: Column, entries: Sequence[Entry]) -> Cell:
    cells = [Cell.of(column.content(entry.checkpoint), column.digits) for entry in entries]
    if len(cells) == 1:
        return cells[0]
    if not (values := [cell.value for cell in cells if cell.value is not None]):
        counts = Counter(cell.text for cell in cells)
        mixed = Cell(", ".join(f"{n} {text}" for text, n in counts.most_common()))
        return cells[0] if len(counts) == 1 else mixed
    text, extras = words.number(fmean(values), column.digits), {}
    if len(values) > 1:
        extras["sd"] = stdev(values)
        text += f" ± {words.number(extras['sd'], column.digits)}"
    if len(values) < len(cells):
        extras["seeds"] = len(values)
        text += f" ({len(values)} of {len(cells)})"
    return Cell(text, fmean(values), extras=extras)
