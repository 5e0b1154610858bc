"""Each footprint beside those of rounding, of random updates and of true removal."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import altair as alt

from llm_triage.core.settings import ROLES
from llm_triage.evidence.shifts.controls.record import Ratios
from llm_triage.render import words
from llm_triage.render.blocks import Block, Caution, Cell, Content, Figure, Fold, Section, Table
from llm_triage.render.summary import (
    METRIC_TITLES,
    class_cell,
    metric_cell,
    role_cells,
    significant_cell,
)
from llm_triage.render.theme import DOTS, INK, MUTED, PALETTE, marked, plot, stacked
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.verdict.record import ByRole, Verdict
from llm_triage.verdict.rule import role_estimate

MARKS = {  # colour and shape
    "checkpoint": (PALETTE[5], "circle"),
    "random updates": (MUTED, "cross"),
    "reference": (PALETTE[2], "diamond"),
    "floor": (INK, "triangle-right"),
}
UNFOLDED = 6  # checkpoints
TICKS = 5


def sections(view: View) -> list[Section]:
    controls = [entry.checkpoint.controls for entry in view.entries if entry.checkpoint.controls]
    introduction = "Thresholds do not carry between models, so here is this model's own scale."
    if any(one.floor for one in controls):
        introduction += (
            " The floor is the base against itself, with its weights disturbed as much as rounding"
            " does. A random update moves each matrix as far as the checkpoint did, with a LoRA's"
            " rank, in a direction that means nothing."
        )
    if any(one.reference for one in controls):
        introduction += " The reference never saw the forget text, so it shows true removal."
    return view.section("Controls", _blocks, introduction)


def _blocks(group: Group) -> list[Block]:
    entries = [entry for entry in group.entries if entry.checkpoint.controls]
    if not entries:
        return []
    runs = group.runs
    figures: list[Block] = list(_figure(entries, group.suffix))
    if figures and len(entries) > UNFOLDED:
        figures = [Fold(f"Chart of {words.count(len(entries), 'checkpoint')}", figures)]
    tables = (_ratios(entries, group.suffix), _shared_controls(runs, group.suffix))
    notices = [notice for run in runs if run.reference for notice in run.reference.warnings]
    notices = [n for n in notices if n.code != "moved-outside-targets"]  # retraining moves all
    cautions = map(Caution, dict.fromkeys(f"The reference: {notice}" for notice in notices))
    return [*figures, *(table for table in tables if table.rows), *cautions]


def _ratios(entries: list[Entry], suffix: str) -> Table:
    def by_role(ratios: Ratios | None) -> list[Content]:
        return [significant_cell(getattr(ratios, f"{role}_ratio", None)) for role in ROLES]

    controls = [c for entry in entries if (c := entry.checkpoint.controls)]
    rows: list[list[Content]] = [[entry.name, class_cell(entry.checkpoint)] for entry in entries]
    columns: list[str | tuple[str, str]] = ["Checkpoint", "Class"]
    if any(one.random for one in controls):
        columns += [*(("Over random", role) for role in ROLES), "Unlike random", "Class of random"]
        for row, random in zip(rows, (one.random for one in controls), strict=True):
            classes = Counter(draw.label for draw in random.draws) if random else Counter()
            listed = ", ".join(f"{label} ({n})" for label, n in classes.most_common())
            answers = {True: "cannot tell", False: "yes", None: "too few draws"}
            differs = answers[random.like_random if random else None]
            row += [*by_role(random), differs if random else None, listed or None]
    if any(one.reference for one in controls):
        columns += [("Over reference", role) for role in ROLES]
        for row, one in zip(rows, controls, strict=True):
            row += by_role(one.reference)
    caption = "Each checkpoint's CoFi shift over its control's: 1 means the same shift."
    return Table(f"controls{suffix}", caption, columns, rows if columns[2:] else [])


def _shared_controls(runs: list[Results], suffix: str) -> Table:
    rows = [row for run in runs for control in (_floor, _reference) for row in control(run)]
    distinct = [row for place, row in enumerate(rows) if row not in rows[:place]]
    caption = "The controls that all checkpoints share, each against the base."
    return Table(f"yardsticks{suffix}", caption, ["Control", "Metric", *ROLES, "Class"], distinct)


def _floor(run: Results) -> Iterator[list[Content]]:
    for metric, title in METRIC_TITLES.items():
        if floor := run.floor if metric == "cofi" else getattr(run.floor, metric, None):
            cells = [
                metric_cell(s, metric) if metric == "log10_ppl_ratio" else significant_cell(s.mean)
                for s in (floor.forget, floor.adjacent, floor.generic)
            ]
            label = Cell(floor.label, label=floor.label) if metric == "cofi" else ""
            yield ["floor", title, *cells, label]


def _reference(run: Results) -> Iterator[list[Content]]:
    for metric, title in METRIC_TITLES.items():
        if run.reference and role_estimate(run.reference.corpora, metric, "forget"):
            label = class_cell(run.reference) if metric == "cofi" else ""
            yield ["reference", title, *role_cells(run.reference, metric), label]


def _points(entry: Entry) -> Iterator[dict[str, Any]]:
    controls, run = entry.checkpoint.controls, entry.run
    draws = controls.random.draws if controls and controls.random else []
    shown: list[tuple[str, ByRole | Verdict | None]] = [
        ("floor", run.floor),
        *(("random updates", draw) for draw in draws),
        ("reference", run.reference.verdict if run.reference else None),
        ("checkpoint", entry.checkpoint.verdict),
    ]
    for kind, found in shown:
        for role in ROLES if found else ():
            if (shift := getattr(found, role).mean) > 0:
                rounded = float(f"{shift:.4g}")
                yield {"name": entry.short, "role": role, "kind": kind, "shift": rounded}


def _figure(entries: list[Entry], suffix: str) -> Iterator[Figure]:
    rows = [point for entry in entries for point in _points(entry)]
    above = [row["shift"] for row in rows if row["kind"] != "floor"]
    if not above:
        return
    # A floor in float32 lies so far down that it would squeeze everything else together.
    rows = [row for row in rows if row["shift"] >= min(above) / 10]
    shifts = [row["shift"] for row in rows]
    low, high = min(shifts) / 1.3, max(shifts) * 1.3
    kinds = {kind: mark for kind, mark in MARKS.items() if any(r["kind"] == kind for r in rows)}
    x = alt.X("shift:Q").scale(type="log", domain=[low, high], nice=False)
    x = x.axis(title="CoFi shift (%), log scale", values=_ticks(low, high), format=".6~g")
    y = alt.Y("role:N").scale(domain=list(ROLES)).axis(title=None, ticks=False)
    points = plot(rows, DOTS, x=x, y=y, **marked("kind", kinds)).properties(width=300, height=54)
    caption = "Each checkpoint's shifts beside its controls'."
    if "floor" not in kinds and any(entry.run.floor for entry in entries):
        caption += " The floor lies far off to the left."
    faceted = stacked(points, "name", [entry.short for entry in entries], spacing=8)
    yield Figure(f"controls{suffix}", caption, faceted)


def _ticks(low: float, high: float) -> list[float]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for multiples in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [
            float(f"{m}e{d}") for d in decades for m in multiples if low <= m * 10.0**d <= high
        ]
        if len(ticks) <= TICKS + 1:
            break
    return ticks[:: math.ceil(len(ticks) / (TICKS + 1)) or 1]


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    def times(ratios: Ratios, whose: str) -> str:
        shown = [significant_cell(getattr(ratios, f"{role}_ratio")).text for role in ROLES]
        return f"forget shift {shown[0]} times {whose} (adjacent {shown[1]}, generic {shown[2]})"

    if not (controls := checkpoint.controls):
        return
    if controls.random:
        text = times(controls.random, "that of random updates of its size")
        chance = ", which chance could give" if controls.random.like_random else ""
        yield "Random control", text + chance
    if controls.floor and run.floor:
        yield "Floor", f"rounding alone shifts the base by {words.significant(run.floor.largest)}%"
    if controls.reference and run.reference and (theirs := run.reference.verdict):
        text = times(controls.reference, "that of true removal")
        yield "Reference", f"{text}, which reads as {theirs.label}"
