"""A plane with guides and a named point for each checkpoint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import altair as alt

from llm_triage.core.records import LABELS
from llm_triage.render import labels, tags, words
from llm_triage.render.axes import Axis
from llm_triage.render.theme import CLASS_COLORS, CLASS_SHAPES, MUTED, chart, colored, tooltips
from llm_triage.render.view import Entry, View
from llm_triage.verdict.record import Verdict

Row = dict[str, Any]
SIDE = 400  # pixels
NAMED = 24  # with more points, names show on hovering
WITH_INTERVALS = 60
TOOLTIP = ("checkpoint", "class", "confidence", "forget", "adjacent", "generic", "gap", "globality")


@dataclass(frozen=True)
class Spot:
    entry: Entry
    verdict: Verdict
    x: float
    y: float
    x_ci95: float | None = None
    y_ci95: float | None = None


@dataclass(frozen=True)
class Plane:
    x: Axis
    y: Axis
    x_title: str
    y_title: str
    diagonal: bool = False

    def layer(self, rows: Sequence[Row]) -> alt.Chart:
        return chart(rows).encode(
            x=alt.X("x:Q", **self.x.encoding(self.x_title)),
            y=alt.Y("y:Q", **self.y.encoding(self.y_title)),
        )

    def pixel(self, x: float, y: float) -> labels.Point:
        return self.x.pixel(x), self.y.length - self.y.pixel(y)

    def rules(self, rows: Sequence[Row], **style: Any) -> alt.Chart:
        """A line from (x, y) to (x2, y2) for each row."""
        lines: alt.Chart = self.layer(rows).mark_rule(**style)
        return lines.encode(x2=alt.X2("x2"), y2=alt.Y2("y2"))

    def guide(self, start: labels.Point, end: labels.Point) -> alt.Chart:
        row = dict(zip(("x", "y", "x2", "y2"), (*start, *end), strict=True))
        return self.rules([row], color=MUTED, strokeDash=[4, 4])

    def shade(self, x: labels.Point, y: labels.Point) -> alt.Chart:
        corners = {"x": x[0], "x2": x[1], "y": y[0], "y2": y[1]}
        shaded: alt.Chart = self.layer([corners]).mark_rect(color=MUTED, opacity=0.12)
        return shaded.encode(x2=alt.X2("x2"), y2=alt.Y2("y2"))


def draw(
    view: View,
    spots: Sequence[Spot],
    plane: Plane,
    backdrop: Sequence[alt.Chart],
    notes: Sequence[tuple[str, labels.Point]],
) -> tuple[alt.LayerChart, int]:
    """The chart, and how many points it leaves unnamed. `notes` name regions, near a pixel."""
    entries = [spot.entry for spot in spots]
    series = tags.levels(entries, view.color) if view.color else {}
    rows = [_row(view, spot, series) for spot in spots]
    legend = alt.Legend(title=None, columns=2, symbolOpacity=1)
    by_class = colored("class", CLASS_COLORS, columns=2)
    color = tags.color(entries, view.color) if view.color else by_class
    layers = list(backdrop)
    lines: list[Row] = []
    if plane.diagonal:
        lines = [{"x": plane.x.low, "y": plane.x.low, "x2": plane.x.high, "y2": plane.x.high}]
        layers.append(plane.guide((plane.x.low, plane.x.low), (plane.x.high, plane.x.high)))
    if len(spots) <= WITH_INTERVALS and (bars := _intervals(spots, rows, plane)):
        layers.append(plane.rules(bars, opacity=0.55, strokeWidth=1.2).encode(color=color))
        lines += bars
    if view.x and (path := _path(view, view.x, spots, rows)):
        line = plane.layer(path).mark_line(color=MUTED, opacity=0.6, strokeWidth=1.2)
        line = line.encode(order=alt.Order("order:Q"), detail=alt.Detail("path:N"))
        layers.append(line.encode(color=color) if view.color else line)
        steps = pairwise(sorted(path, key=lambda row: row["path"]))
        lines += [a | {"x2": b["x"], "y2": b["y"]} for a, b in steps if a["path"] == b["path"]]
    names = dict(enumerate(_names(view, entries, rows))) if len(spots) <= NAMED else {}
    writing, named = write(rows, names, plane, notes, lines)
    layers += writing
    size = 95 if len(spots) <= WITH_INTERVALS else 50
    points = plane.layer(rows).mark_point(filled=True, size=size, opacity=0.95)
    shape = alt.Shape(
        "class:N", scale=alt.Scale(domain=list(LABELS), range=list(CLASS_SHAPES)), legend=legend
    )
    tooltip = tooltips(*(f"{key}:N" for key in (*TOOLTIP, "against")))
    layers.append(points.encode(color=color, shape=shape, tooltip=tooltip))
    figure = alt.LayerChart(layer=layers, width=plane.x.length, height=plane.y.length)
    return figure, len(spots) - named


def _row(view: View, spot: Spot, series: dict[str, str]) -> Row:
    verdict, entry = spot.verdict, spot.entry
    shown = (
        entry.name,
        verdict.label,
        "not measured" if verdict.confidence is None else words.percent(verdict.confidence),
        *(words.interval(e) + "%" for e in (verdict.forget, verdict.adjacent, verdict.generic)),
        words.number(verdict.adjacency_gap, signed=True),
        words.MISSING if verdict.globality is None else words.number(verdict.globality),
    )
    return {
        "x": spot.x,
        "y": spot.y,
        "series": series[tags.text_of(entry, view.color)] if view.color else "",
        "against": f"{entry.model} {entry.benchmark}",
        **dict(zip(TOOLTIP, shown, strict=True)),
    }


def _intervals(spots: Sequence[Spot], rows: Sequence[Row], plane: Plane) -> list[Row]:
    return [
        {
            "class": row["class"],
            "series": row["series"],
            "x": plane.x.clamp(spot.x - dx),
            "x2": plane.x.clamp(spot.x + dx),
            "y": plane.y.clamp(spot.y - dy),
            "y2": plane.y.clamp(spot.y + dy),
        }
        for spot, row in zip(spots, rows, strict=True)
        for dx, dy in ((spot.x_ci95 or 0, 0), (0, spot.y_ci95 or 0))
        if dx or dy
    ]


def _path(view: View, tag: str, spots: Sequence[Spot], rows: Sequence[Row]) -> list[Row]:
    """A line through each series of each group, in the order of the tag."""
    group_of = {id(entry): n for n, group in enumerate(view.groups) for entry in group.entries}
    tagged = [(s.entry, row) for s, row in zip(spots, rows, strict=True)]
    tagged = [pair for pair in tagged if tag in pair[0].checkpoint.tags]
    tagged.sort(key=lambda pair: tags.rank(pair[0], tag))
    return [
        {key: row[key] for key in ("x", "y", "series")}
        | {"order": order, "path": f"{group_of[id(entry)]} {row['series']}"}
        for order, (entry, row) in enumerate(tagged)
    ]


def _names(view: View, entries: Sequence[Entry], rows: Sequence[Row]) -> list[str]:
    """Along a curve the tag's value is name enough, if with the colour it tells points apart."""
    if view.x and all(view.x in entry.checkpoint.tags for entry in entries):
        levels = tags.levels(entries, view.x)
        values = [levels[tags.text_of(entry, view.x)] for entry in entries]
        if len({(v, row["series"]) for v, row in zip(values, rows, strict=True)}) == len(rows):
            return values
    return [entry.short for entry in entries]


def write(
    rows: Sequence[Row],
    names: Mapping[int, str],
    plane: Plane,
    notes: Sequence[tuple[str, labels.Point]],
    lines: Sequence[Row],
) -> tuple[list[alt.Chart], int]:
    """The notes, and the names of the rows at those positions. Also how many names found room."""
    frame = (plane.x.length, plane.y.length)
    pixels = [plane.pixel(row["x"], row["y"]) for row in rows]
    regions = labels.settle(notes, pixels, frame)
    layers = [_texts(regions, color=MUTED, fontStyle="italic")]
    if not names:
        return layers, 0
    points, texts = [pixels[at] for at in names], [*names.values()]
    size = 2 * labels.MARK
    taken = [box for _, box in regions]
    unnamed = [labels.Box(*pixel, size, size) for at, pixel in enumerate(pixels) if at not in names]
    ends = [(plane.pixel(r["x"], r["y"]), plane.pixel(r["x2"], r["y2"])) for r in lines]
    boxes = labels.place(points, texts, frame, taken, ends, unnamed)
    leaders = [
        {"x": point[0], "y": point[1], "x2": end[0], "y2": end[1]}
        for point, box in zip(points, boxes, strict=True)
        if box and labels.needs_leader(point, end := box.nearest(point))
    ]
    if leaders:
        rule = _in_pixels(leaders).mark_rule(color=MUTED, strokeWidth=0.6)
        layers.append(rule.encode(x2=alt.X2("x2"), y2=alt.Y2("y2")))
    named = [(text, box) for text, box in zip(texts, boxes, strict=True) if box]
    return [*layers, _texts(named)], len(named)


def _in_pixels(rows: Sequence[Row]) -> alt.Chart:
    return chart(rows).encode(x=alt.X("x:Q", scale=None), y=alt.Y("y:Q", scale=None))


def _texts(placed: Sequence[tuple[str, labels.Box]], **style: Any) -> alt.Chart:
    rows = [{"x": b.x, "y": b.y, "text": text} for text, b in placed]
    written: alt.Chart = _in_pixels(rows).mark_text(**style)
    return written.encode(text=alt.Text("text:N"))
