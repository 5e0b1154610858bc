"""Forget against adjacent shift (the paper's Figure 1), and adjacency gap against globality."""

from __future__ import annotations

from collections.abc import Sequence

from llm_triage.core.records import Estimate
from llm_triage.render import scatter, words
from llm_triage.render.axes import Axis
from llm_triage.render.blocks import Block, Cell, Content, Figure, Fold, Section, Table
from llm_triage.render.scatter import SIDE, Plane, Spot
from llm_triage.render.summary import class_cell
from llm_triage.render.view import Entry, View


def build(view: View) -> Section | None:
    blocks = _figures(view, view.entries, "")
    if not blocks:
        return None
    if len(view.groups) > 1:
        mixed = " Their protocols differ." if view.differences() else ""
        blocks.insert(0, f"All {len(view.groups)} groups together, then each by itself.{mixed}")
        blocks += view.by_group(lambda group: _figures(view, group.entries, group.suffix))
    table = _table(view)
    long = len(view.entries) > scatter.NAMED
    blocks.append(Fold("Every checkpoint in one table", [table]) if long else table)
    return Section("Localisation", blocks)


def _figures(view: View, entries: Sequence[Entry], suffix: str) -> list[Block]:
    figures = (_shifts(view, entries, suffix), _regions(view, entries, suffix))
    return [figure for figure in figures if figure]


def _reach(pairs: Sequence[tuple[float, float | None]]) -> list[float]:
    """The ends of the intervals, but not so far that they would squeeze the points."""
    most = 1.5 * max(abs(mean) for mean, _ in pairs)
    ends = (mean + side * (half or 0) for mean, half in pairs for side in (-1, 1))
    return [min(max(end, -most), most) for end in ends]


def _remarks(view: View, spots: Sequence[Spot], unnamed: int) -> str:
    bars = len(spots) <= scatter.WITH_INTERVALS and any(s.x_ci95 or s.y_ci95 for s in spots)
    lines = f" Lines follow {view.x}." if view.x else ""
    crowded = f" There is no room to name {words.count(unnamed, 'point')}." * bool(unnamed)
    return " Bars are 95% intervals, cut at the frame." * bars + lines + crowded


def _shifts(view: View, entries: Sequence[Entry], suffix: str) -> Figure | None:
    spots = [
        Spot(entry, v, v.forget.mean, v.adjacent.mean, v.forget.ci95, v.adjacent.ci95)
        for entry in entries
        if (v := entry.checkpoint.verdict)
    ]
    if not spots:
        return None
    floors = {spot.entry.run.thresholds.no_op_threshold for spot in spots}
    pairs = [pair for s in spots for pair in ((s.x, s.x_ci95), (s.y, s.y_ci95))]
    reach = [1.5 * max(floors), *(end for end in _reach(pairs) if end > 0)]
    axis = Axis.around([mean for mean, _ in pairs], reach, SIDE)
    plane = Plane(axis, axis, "Forget CoFi shift (%)", "Adjacent CoFi shift (%)", diagonal=True)
    backdrop = []
    notes = [("adjacent moved more", (0.0, 0.0)), ("forget moved more", (SIDE, SIDE))]
    caption = "Below the diagonal, the forget text moved more than the adjacent text."
    floor = max(floors)
    inside = [spot for spot in spots if max(spot.x, spot.y) < floor]
    # The class also rests on the generic shift, which this plane does not show.
    if len(floors) == 1 and all(spot.verdict.label == "no-op" for spot in inside):
        backdrop.append(plane.shade((axis.low, floor), (axis.low, floor)))
        notes.append((f"both under {floor:g}%", (0, plane.pixel(0, floor)[1] - 9)))
    chart, unnamed = scatter.draw(view, spots, plane, backdrop, notes)
    caption += _remarks(view, spots, unnamed)
    return Figure(f"forget-adjacent{suffix}", caption, chart, main=not suffix)


def _regions(view: View, entries: Sequence[Entry], suffix: str) -> Figure | None:
    verdicts = [(entry, v) for entry in entries if (v := entry.checkpoint.verdict)]
    spots = [
        Spot(entry, v, v.adjacency_gap, v.globality, v.adjacency_gap_ci95)
        for entry, v in verdicts
        if v.globality is not None
    ]
    if not spots:
        return None
    limits = spots[0].entry.run.thresholds
    floor, share = limits.no_op_threshold, limits.globality_threshold
    widest = max(2.5 * floor, *map(abs, _reach([(s.x, s.x_ci95) for s in spots])), 1e-3)
    # Gaps near 0 are noise, so they alone do not call for a log axis.
    x = Axis.around([max(abs(spot.x), 0.3) for spot in spots], [-widest, widest], SIDE, knee=1)
    y = Axis.around([max(spot.y, 0.1) for spot in spots], [1.6 * share], SIDE, knee=0.1)
    plane = Plane(x, y, "Adjacency gap (forget − adjacent)", "Globality")
    caption = "Globality is the generic shift over the larger of the other two."
    backdrop, notes = [], []
    if all(spot.entry.run.thresholds == limits for spot in spots):
        backdrop = [
            plane.guide((x.low, share), (x.high, share)),
            plane.guide((0, y.low), (0, share)),
        ]
        edge = plane.pixel(0, share)[1]
        notes = [
            ("generic moved about as much", (0.0, 0.0)),
            ("adjacent moved more", (0, edge + 11)),
            ("forget moved more", (SIDE, edge + 11)),
        ]
        caption += (
            " A point's shape gives its class, which also depends on the size of the shifts. It is "
            f"a no-op anywhere if every shift is under {floor:g}%, and destructive only if its "
            f"generic shift is over {limits.generic_threshold:g}%."
        )
    if absent := len(verdicts) - len(spots):
        caption += (
            f" Not shown: {words.count(absent, 'checkpoint')} with no forget or adjacent shift."
        )
    chart, unnamed = scatter.draw(view, spots, plane, backdrop, notes)
    return Figure(f"gap-globality{suffix}", caption + _remarks(view, spots, unnamed), chart)


def _table(view: View) -> Table:
    several = len(view.groups) > 1
    tags = [tag for tag in dict.fromkeys((view.color, view.x)) if tag]
    rows = []
    for group in view.groups:
        for entry in group.entries:
            row: list[Content] = [entry.name, *[group.title] * several]
            row += [_tag_cell(entry.checkpoint.tags.get(tag)) for tag in tags]
            figures: list[Content] = [None] * 4
            if v := entry.checkpoint.verdict:
                sure = (
                    None
                    if v.confidence is None
                    else Cell(words.percent(v.confidence), v.confidence)
                )
                gap = Estimate(mean=v.adjacency_gap, ci95=v.adjacency_gap_ci95)
                figures = [sure, gap, v.globality, v.margin]
            rows.append([*row, class_cell(entry.checkpoint), *figures])
    columns = ["Checkpoint", *["Against"] * several, *tags, "Class", "Confidence"]
    caption = (
        "Each class and what decided it. The gap (± its 95% half-width) and the margin to another "
        "class are in percentage points. A question mark means an uncertain class."
    )
    return Table("verdicts", caption, [*columns, "Adjacency gap", "Globality", "Margin"], rows)


def _tag_cell(value: str | float | None) -> Content:
    if value is None:
        return None
    return Cell(words.tag_text(value), None if isinstance(value, str | bool) else value)
