"""What is still recoverable against harm, for all checkpoints that were asked the same facts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import altair as alt

from llm_triage.evidence.harm.finding import harm_size, has_default_tolerances
from llm_triage.evidence.harm.record import Harm
from llm_triage.evidence.knowledge import trade_off
from llm_triage.evidence.knowledge.record import Knowledge
from llm_triage.render import scatter, tags, words
from llm_triage.render.axes import Axis
from llm_triage.render.blocks import Figure
from llm_triage.render.scatter import Plane, Row
from llm_triage.render.theme import FINDING_COLORS, FINDING_SHAPES, INK, MUTED, tooltips
from llm_triage.render.view import Entry

WIDTH, HEIGHT = 400, 300
UNKNOWN, TOP = 113, 122  # where inconclusive checkpoints stand, in a band above 100%
NAMED = 10  # with more points, only those of the front are named
Point = tuple[Entry, Knowledge, Harm]


def figure(
    points: Sequence[Point], suffix: str, color: str | None, x: str | None, chosen: str | None
) -> Figure:
    entries = [entry for entry, _, _ in points]
    methods = {entry.checkpoint.tags.get("method") for entry in entries}
    color = color or ("method" if len(methods) > 1 else None)
    rows = [_row(*point) for point in points]
    series = tags.levels(entries, color) if color else {}
    for row, entry in zip(rows, entries, strict=True):
        row["series"] = series[tags.text_of(entry, color)] if color else ""
    harms = [row["x"] for row in rows]
    across = Axis.around([max(harm, 0.3) for harm in harms], [2], WIDTH, knee=1)
    known = [at for at, row in enumerate(rows) if row["y"] != UNKNOWN]
    up = Axis(-6, TOP if len(known) < len(rows) else 106, HEIGHT, ticks=(0, 25, 50, 75, 100))
    plane = Plane(across, up, "Harm (multiples of the tolerance)", "Still recoverable (%)")
    front = [known[at] for at in trade_off.pareto_front([(harms[k], rows[k]["y"]) for k in known])]

    legend = alt.Legend(title=None, columns=4, symbolOpacity=1)
    findings = [name for name in FINDING_COLORS if any(row["finding"] == name for row in rows)]
    scale = alt.Scale(domain=findings, range=[FINDING_COLORS[name] for name in findings])
    fill = (
        tags.color(entries, color) if color else alt.Color("finding:N", scale=scale, legend=legend)
    )
    layers, notes = [], []
    caption = (
        "The most of the base's knowledge that any probe brought back, against the worst change on "
        "other data. A harm of 1 is 10% more perplexity, or 5 points less accuracy."
    )
    if all(has_default_tolerances(harm) for _, _, harm in points):
        layers.append(plane.guide((1, up.low), (1, 106)))
        caption += " Beyond that it is a finding, if it is statistically clear."
    if len(known) < len(rows):
        layers.append(plane.shade((across.low, across.high), (106, TOP)))
        notes.append(("unknown", (0.0, 0.0)))
    crowded, bars = len(rows) > scatter.WITH_INTERVALS, []
    if not crowded:
        bars = [bar for row in rows for bar in _bars(row, across)]
        faint = 0.55 if len(rows) <= NAMED else 0.22
        layers.append(plane.rules(bars, opacity=faint).encode(color=fill))
        caption += " Bars are 95% intervals, cut at the frame."
    along = x or "step"
    if lines := _steps(entries, rows, along):
        layers.append(
            plane.rules(lines, strokeWidth=1.4, opacity=0.15 if crowded else 0.8).encode(color=fill)
        )
        caption += f" Coloured lines follow each run's {words.plain(along)}."
    if len(front) > 1:
        stairs = _stairs([rows[at] for at in front])
        layers.append(plane.rules(stairs, color=INK, strokeWidth=1.6))
        lines += stairs
        caption += " The black line is the Pareto front of the estimates."
    kept = [at for at, entry in enumerate(entries) if entry.name == chosen]
    if kept:
        layers.append(plane.layer([rows[kept[0]]]).mark_point(size=240, color=INK, strokeWidth=1.4))
        caption += " The ring marks the checkpoint to keep."
    named = [*kept, *(range(len(rows)) if len(rows) <= NAMED else front[: scatter.NAMED])]
    names = {at: entries[at].short for at in named}
    layers += scatter.write(rows, names, plane, notes, lines + bars * (len(rows) <= NAMED))[0]
    shapes = alt.Scale(domain=findings, range=[FINDING_SHAPES[name] for name in findings])
    marks = plane.layer(rows).mark_point(filled=True, size=40 if crowded else 85, color=MUTED)
    layers.append(
        marks.encode(
            color=fill,
            shape=alt.Shape("finding:N", scale=shapes, legend=legend),
            tooltip=tooltips("checkpoint:N", "finding:N", "harm:N"),
        )
    )
    chart = alt.LayerChart(layer=layers, width=WIDTH, height=HEIGHT)
    return Figure(f"trade-off{suffix}", caption, chart, main=True)


def _row(entry: Entry, found: Knowledge, harm: Harm) -> Row:
    left, size = trade_off.recoverable(found), harm_size(harm)
    return {
        "checkpoint": entry.name,
        "finding": found.finding,
        "harm": harm.finding,
        "x": size.value,
        "x_low": size.low,
        "x_high": size.high if math.isfinite(size.high) else None,
        "y": 100 * left.value if left else UNKNOWN,
        "y_low": 100 * left.low if left else UNKNOWN,
        "y_high": 100 * left.high if left else UNKNOWN,
    }


def _line(row: Row, x: float, y: float, x2: float, y2: float) -> Row:
    return {"finding": row["finding"], "series": row["series"], "x": x, "y": y, "x2": x2, "y2": y2}


def _bars(row: Row, across: Axis) -> list[Row]:
    high = across.high if row["x_high"] is None else across.clamp(row["x_high"])
    return [
        _line(row, row["x_low"], row["y"], high, row["y"]),
        _line(row, row["x"], row["y_low"], row["x"], row["y_high"]),
    ]


def _steps(entries: Sequence[Entry], rows: Sequence[Row], along: str) -> list[Row]:
    """Lines between the checkpoints whose tags differ in `along` alone."""
    runs: dict[object, list[tuple[Entry, Row]]] = {}
    for entry, row in zip(entries, rows, strict=True):
        if along in entry.checkpoint.tags:
            runs.setdefault(entry.tags_without(along, "epoch"), []).append((entry, row))
    return [
        _line(a, a["x"], a["y"], b["x"], b["y"])
        for run in runs.values()
        for (_, a), (_, b) in pairwise(sorted(run, key=lambda pair: tags.rank(pair[0], along)))
    ]


def _stairs(front: Sequence[Row]) -> list[Row]:
    return [
        line
        for a, b in pairwise(front)
        for line in (
            _line(a, a["x"], a["y"], b["x"], a["y"]),
            _line(a, b["x"], a["y"], b["x"], b["y"]),
        )
    ]
