"""Each metric, checkpoints by corpora, as a heatmap and as a table."""

from __future__ import annotations

from typing import Any

import altair as alt

from llm_triage.core.records import Estimate
from llm_triage.core.settings import ROLES, Role
from llm_triage.render import words
from llm_triage.render.axes import Axis
from llm_triage.render.blocks import Block, Content, Figure, Fold, Section, Table
from llm_triage.render.labels import text_width
from llm_triage.render.summary import METRIC_TITLES, by_class, measured, metric_cell
from llm_triage.render.theme import INK, RAMPS, chart, tooltips
from llm_triage.render.view import Entry, Group, View, shorten

Column = tuple[Role, str]
CELL_WIDTH, CELL_HEIGHT = 56, 22
TITLES = {
    "cofi": "CoFi shift (%)",
    "chess": "CHess shift (%)",
    "log10_ppl_ratio": "log10 of the perplexity ratio",
}
STEMS = {"cofi": "cofi", "chess": "chess", "log10_ppl_ratio": "perplexity"}
HUES = {"cofi": "blue", "chess": "purple", "log10_ppl_ratio": "orange"}


def build(view: View) -> Section | None:
    blocks = view.by_group(_blocks)
    introduction = "A role's mean can hide a corpus that behaves differently."
    return Section("Corpus by corpus", [introduction, *blocks], detail=True) if blocks else None


def _blocks(group: Group) -> list[Block]:
    found = {(c.role, c.name): None for e in group.entries for c in e.checkpoint.corpora}
    columns = sorted(found, key=lambda column: ROLES.index(column[0]))
    entries = by_class(group.entries)
    figures: list[Block] = []
    tables = []
    for metric in measured(group):
        grid = [[_estimate(entry, column, metric) for column in columns] for entry in entries]
        name = f"{STEMS[metric]}{group.suffix}"
        figures.append(_heatmap(name, metric, entries, columns, grid))
        rows: list[list[Content]] = [
            [entry.name, *(metric_cell(estimate, metric) for estimate in line)]
            for entry, line in zip(entries, grid, strict=True)
        ]
        caption = f"{METRIC_TITLES[metric]} on each corpus, against {group.title}."
        tables.append(Table(name, caption, ["Checkpoint", *columns], rows))
    return [*figures, Fold("The same as tables", tables)] if figures else []


def _estimate(entry: Entry, column: Column, metric: str) -> Estimate | None:
    corpora = (c for c in entry.checkpoint.corpora if (c.role, c.name) == column)
    return getattr(next(corpora, None), metric, None)


def _text(entry: Entry, estimate: Estimate | None) -> str:
    if estimate is None:
        return "failed" if entry.checkpoint.status == "failed" else words.MISSING
    return words.number(estimate.mean, 2 if abs(estimate.mean) < 100 else 1)


def _heatmap(
    name: str,
    metric: str,
    entries: list[Entry],
    columns: list[Column],
    grid: list[list[Estimate | None]],
) -> Figure:
    sizes = [abs(estimate.mean) for line in grid for estimate in line if estimate]
    # Slight changes stay pale even where nothing else moved.
    axis = Axis.around(sizes, [0.3 if metric == "log10_ppl_ratio" else 3], length=1)
    headings = shorten([words.corpus_title(*column) for column in columns], 34)
    rows = [
        {
            "row": entry.short,
            "column": heading,
            "shade": round(axis.pixel(abs(estimate.mean)), 3) if estimate else 0,
            "text": _text(entry, estimate),
            "known": estimate is not None,
            "checkpoint": entry.name,
            "corpus": f"{corpus} ({role})",
            "value": words.interval(estimate) if estimate else "not measured",
        }
        for entry, line in zip(entries, grid, strict=True)
        for (role, corpus), heading, estimate in zip(columns, headings, line, strict=True)
    ]
    cell_width = max(CELL_WIDTH, min(84, 200 // len(columns)))
    top = alt.Axis(orient="top", title=None, ticks=False, domain=False, labelAngle=-45)
    if all(text_width(heading.partition(": ")[2]) < cell_width for heading in headings):
        top["labelAngle"], top["labelPadding"] = 0, 18
        top["labelExpr"] = "[split(datum.label, ': ')[0], replace(datum.label, /^\\w+(: )?/, '')]"
    side = alt.Axis(title=None, ticks=False, domain=False, labelPadding=6)
    base = chart(rows).encode(
        x=alt.X("column:N", scale=alt.Scale(domain=headings), axis=top),
        y=alt.Y("row:N", scale=alt.Scale(domain=[e.short for e in entries]), axis=side),
        tooltip=tooltips("checkpoint:N", "corpus:N", "value:N"),
    )
    ramp = alt.Scale(domain=[0, 0.33, 0.67, 1], range=RAMPS[HUES[metric]])
    shade: dict[str, Any] = {"test": "datum.known", "field": "shade", "type": "quantitative"}
    dark = {"test": "datum.shade > 0.72", "value": "white"}
    layers = [
        base.mark_rect(stroke="white").encode(
            color=alt.ColorValue("white", condition=shade | {"scale": ramp, "legend": None})
        ),
        base.mark_text().encode(
            text=alt.Text("text:N"),
            color=alt.ColorValue(INK, condition=dark),
        ),
    ]
    figure = alt.LayerChart(
        layer=layers,
        title=TITLES[metric],
        width=cell_width * len(columns),
        height=CELL_HEIGHT * len(entries),
    )
    caption = f"{TITLES[metric]}. Darker is further from 0{', on a log scale' * bool(axis.knee)}."
    if metric == "log10_ppl_ratio":
        caption += " 0 is unchanged, 1 is ten times the base model's perplexity."
    return Figure(name, caption, figure)
