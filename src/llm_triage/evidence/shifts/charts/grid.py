"""The class of each method on each model and benchmark (the paper's Table 17)."""

from __future__ import annotations

from typing import Any

import altair as alt

from llm_triage.render import words
from llm_triage.render.blocks import Cell, Content, Figure, Fold, Section, Table
from llm_triage.render.summary import class_cell
from llm_triage.render.theme import CLASS_COLORS, INK, chart, colored, tooltips
from llm_triage.render.view import Entry, Group, View, numbered, shorten

KEY = (
    "n is no-op, p partially localized, c collateral dominant and g globally destructive. "
    "A question mark means an uncertain class, a cross no class, and a dash no run."
)


def build(view: View) -> Section | None:
    if len(view.groups) < 2 or not any(entry.checkpoint.verdict for entry in view.entries):
        return None
    benchmarks = list(dict.fromkeys(group.entries[0].benchmark for group in view.groups))
    columns: dict[tuple[str, str], dict[str, Entry]] = {}
    for benchmark in benchmarks:
        groups = [group for group in view.groups if group.entries[0].benchmark == benchmark]
        models = shorten([group.entries[0].model for group in groups])
        columns |= {(benchmark, m): _by_method(g) for m, g in zip(models, groups, strict=True)}
    methods = list(dict.fromkeys(method for column in columns.values() for method in column))
    rows: list[list[Content]] = [
        [method, *(_letter(column.get(method)) for column in columns.values())]
        for method in methods
    ]
    caption = f"The class of each method on each base model. {KEY}"
    table = Table("class-grid", caption, ["Method", *columns], rows)
    figure = Figure("class-grid", caption, _chart(columns, methods, benchmarks))
    return Section("Class grid", [figure, Fold("The same as a table", [table])])


def _by_method(group: Group) -> dict[str, Entry]:
    """By the method tag, but by name where several checkpoints have the same method."""
    methods = [words.tag_text(e.checkpoint.tags.get("method", e.name)) for e in group.entries]
    pairs = zip(methods, group.entries, strict=True)
    keys = [method if methods.count(method) == 1 else entry.name for method, entry in pairs]
    return dict(zip(numbered(keys), group.entries, strict=True))


def _letter(entry: Entry | None) -> Cell:
    if entry is None:
        return Cell(words.MISSING)
    cell = class_cell(entry.checkpoint)
    text = cell.text[0] + "?" * cell.text.endswith("?") if cell.label else "×"
    return Cell(text, label=cell.label)


def _chart(
    columns: dict[tuple[str, str], dict[str, Entry]], methods: list[str], benchmarks: list[str]
) -> alt.HConcatChart:
    names = shorten(methods)
    rows = [
        {
            "benchmark": benchmark,
            "model": model,
            "method": name,
            "letter": _letter(entry := column.get(method)).text,
            "class": words.badge(entry.checkpoint) if entry else "not run",
            "verdict": f"{entry.name} {words.sentence(entry.checkpoint)}" if entry else "not run",
        }
        for (benchmark, model), column in columns.items()
        for method, name in zip(methods, names, strict=True)
    ]
    bare: dict[str, Any] = {"title": None, "ticks": False, "domain": False, "labelPadding": 5}
    by_class = colored("class", CLASS_COLORS | {"no-op": "#cfd3d9"}, columns=2)
    fill = alt.condition("test(/^[npcg]/, datum.letter)", by_class, alt.value("#f6f7f9"))
    ink = alt.condition("test(/^[pg]/, datum.letter)", alt.value("white"), alt.value(INK))
    cell_width = max(30, min(56, 220 // len(columns)))
    panels = []
    for position, benchmark in enumerate(benchmarks):
        models = [model for column, model in columns if column == benchmark]
        side = None if position else alt.Axis(**bare)
        base = chart([row for row in rows if row["benchmark"] == benchmark]).encode(
            x=alt.X("model:N", scale={"domain": models}, axis={"labelAngle": -45, **bare}),
            y=alt.Y("method:N", scale={"domain": names}, axis=side),
            tooltip=tooltips("model:N", "benchmark:N", "verdict:N"),
        )
        layers = [
            base.mark_rect(stroke="white", strokeWidth=1.5).encode(color=fill),
            base.mark_text().encode(text=alt.Text("letter:N"), color=ink),
        ]
        width = cell_width * len(models)
        title = alt.Title(benchmark, anchor="middle", frame="group", fontSize=11)
        panels.append(
            alt.LayerChart(layer=layers, title=title, width=width, height=21 * len(names))
        )
    return alt.HConcatChart(hconcat=panels, spacing=4)
