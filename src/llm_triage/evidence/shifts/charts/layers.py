"""Where the change sits: layers by projections for each corpus, beside the weight change."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import altair as alt

from llm_triage.render import words
from llm_triage.render.blocks import Block, Cell, Content, Figure, Fold, Section, Table
from llm_triage.render.theme import RAMPS, chart, stacked, tooltips
from llm_triage.render.view import Entry, Group, View, shorten
from llm_triage.results.audit import MatrixInfo
from llm_triage.verdict.record import CorpusResult, MatrixSums

WIDTH, ROW_HEIGHT = 240, 13
UNFOLDED = 4  # checkpoints
WEIGHTS = "weight change"


def build(view: View) -> Section | None:
    introduction = (
        "The shift of each weight matrix by itself, for each corpus, and below it how far the "
        "weights moved. A matrix can shift though its own weights did not move, since its "
        "gradient passes through the others. Each checkpoint has its own colour scales."
    )
    blocks = view.by_group(_blocks)
    return (
        Section("Where the change sits", [introduction, *blocks], detail=True) if blocks else None
    )


def _blocks(group: Group) -> list[Block]:
    entries = [entry for entry in group.entries if _sums(entry)[1]]
    if not entries:
        return []
    figures: list[Block] = [_figure(entry, group.suffix) for entry in entries]
    table = _table(entries, group)
    if len(entries) <= UNFOLDED:
        return [*figures, table]
    return [table, Fold(f"Maps of {words.count(len(entries), 'checkpoint')}", figures)]


def _sums(entry: Entry) -> tuple[str, list[tuple[CorpusResult, MatrixSums]]]:
    """CoFi's sums, else those of CHess."""
    for metric in ("CoFi", "CHess"):
        found = [
            (corpus, sums)
            for corpus in entry.checkpoint.corpora
            if (sums := getattr(corpus, f"{metric.lower()}_by_matrix"))
            and 0 < len(entry.run.matrices) == len(sums.change) == len(sums.base)
        ]
        if found:
            break
    return metric, found


def _rows(panel: str, matrices: Sequence[MatrixInfo], sums: MatrixSums) -> list[dict[str, Any]]:
    """100·√(change / base) in each cell. A layer's numbered experts share one."""
    cells: dict[str, dict[int, tuple[float, float]]] = {}
    for matrix, change, base in zip(matrices, sums.change, sums.base, strict=True):
        line = cells.setdefault(re.sub(r"experts\.\d+", "experts", matrix.projection), {})
        before = line.get(matrix.layer, (0, 0))
        line[matrix.layer] = (before[0] + change, before[1] + base)
    return [
        {
            "panel": panel,
            "projection": projection,
            "layer": list(line),
            "percent": [
                float(f"{100 * math.sqrt(c / b):.3g}") if b else None for c, b in line.values()
            ],
        }
        for projection, line in cells.items()
    ]


def _panels(rows: list[dict[str, Any]], layers: int, title: str, hue: str) -> alt.FacetChart:
    projections = list(dict.fromkeys(str(row["projection"]) for row in rows))
    panels = list(dict.fromkeys(str(row["panel"]) for row in rows))
    largest = max((p or 0 for row in rows for p in row["percent"]), default=0)
    ticks = list(range(0, layers, math.ceil(layers / 10)))
    bare: dict[str, Any] = {"ticks": False, "domain": False, "labelFontSize": 10, "labelPadding": 4}
    across = alt.Axis(title="layer", titlePadding=2, values=ticks, labelAngle=0, **bare)
    down = alt.Axis(title=None, **bare)
    ramp = alt.Scale(range=RAMPS[hue], domain=[(largest or 1) * n / 3 for n in range(4)])
    bar: dict[str, Any] = {"gradientLength": 130, "gradientThickness": 8, "offset": 8}
    legend = alt.Legend(title=title, titleOrient="left", format=".6~g", tickCount=3, **bar)
    # Each checkpoint has two, so no setter is chained: each would copy the whole chart.
    cells = chart(rows, mark="rect", width=WIDTH, height=ROW_HEIGHT * len(projections)).encode(
        x=alt.X("layer:O", scale=alt.Scale(domain=list(range(layers))), axis=across),
        y=alt.Y("projection:N", scale=alt.Scale(domain=projections), axis=down),
        color=alt.Color("percent:Q", scale=ramp, legend=legend),
        tooltip=tooltips("panel:N", "layer:O", "projection:N", "percent:Q"),
    )
    flat = alt.FlattenTransform(["layer", "percent"])
    return stacked(cells, "panel", panels, spacing=6, transform=[flat])


def _figure(entry: Entry, suffix: str) -> Figure:
    metric, found = _sums(entry)
    matrices, weights = entry.run.matrices, entry.checkpoint.weights
    layers = max(matrix.layer for matrix in matrices) + 1
    titles = shorten([words.corpus_title(corpus.role, corpus.name) for corpus, _ in found], 44)
    rows = [r for t, (_, sums) in zip(titles, found, strict=True) for r in _rows(t, matrices, sums)]
    parts = [_panels(rows, layers, f"{metric} shift (%)", "blue")]
    caption = f"The {metric} shift of each matrix of {entry.name}."
    if weights and len(weights.by_matrix) == len(matrices):
        squares = [(percent / 100) ** 2 for percent in weights.by_matrix]
        moved = MatrixSums(change=squares, base=[1] * len(squares))
        parts.append(_panels(_rows(WEIGHTS, matrices, moved), layers, "Change (%)", "orange"))
        caption += (
            f" These weights moved by {weights.targets:.3g}% of their norm, "
            f"and all others by {weights.outside:.3g}%."
        )
    apart = alt.Resolve(scale=alt.ScaleResolveMap(color="independent"))
    figure = alt.VConcatChart(vconcat=parts, title=entry.short, spacing=14, resolve=apart)
    name = f"layers{suffix}-{words.slug(entry.name)}"
    return Figure(name, caption, figure, of=entry.name)


def _table(entries: Sequence[Entry], group: Group) -> Table:
    rows: list[list[Content]] = []
    for entry in entries:
        found = [sums.change for corpus, sums in _sums(entry)[1] if corpus.role == "forget"]
        by_layer: dict[int, float] = {}
        attention = 0.0
        for changes in found:
            for matrix, change in zip(entry.run.matrices, changes, strict=True):
                by_layer[matrix.layer] = by_layer.get(matrix.layer, 0) + change
                attention += change * (matrix.kind == "attention")
        shares: list[Content] = [None] * 4
        if total := sum(by_layer.values()):
            peak = max(by_layer, key=lambda layer: by_layer[layer])
            parts = (attention, total - attention, by_layer[peak])
            shares = [Cell.of(100 * part / total, digits=0) for part in parts]
            shares.insert(2, peak)
        weights = entry.checkpoint.weights
        moved: list[Content] = [None, None]
        if weights:
            moved = [Cell(f"{p:.3g}", p) for p in (weights.targets, weights.outside)]
        rows.append([entry.name, *shares, *moved])
    share = [("Share of the forget shift (%)", part) for part in ("attention", "FFN")]
    share += [("Most shifted layer", "number"), ("Most shifted layer", "share (%)")]
    norms = [("Weight change (%)", part) for part in ("measured", "other")]
    caption = "How the squared shift on the forget corpora divides, and how far the weights moved."
    return Table(f"layers{group.suffix}", caption, ["Checkpoint", *share, *norms], rows)
