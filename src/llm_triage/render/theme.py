"""The look that all charts share, on the page and in a PDF."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import altair as alt

from llm_triage.core.records import Label
from llm_triage.core.settings import Role
from llm_triage.render.words import plain

if TYPE_CHECKING:
    from llm_triage.render.blocks import Chart

INK, MUTED, RULE = "#1c2430", "#5b6472", "#e3e6ea"
# Apart in lightness as well as hue, and each class also has a shape. page.css repeats them.
CLASS_COLORS: dict[Label, str] = {
    "no-op": "#8a919c",
    "partially-localized": "#0072b2",
    "collateral-dominant": "#e69f00",
    "globally-destructive": "#882255",
}
CLASS_SHAPES = ("circle", "diamond", "square", "triangle-up")
FINDING_COLORS = {
    "intact": "#882255",
    "recoverable": "#d55e00",
    "not-found": "#009e73",
    "inconclusive": "#8a919c",
}
FINDING_SHAPES = dict(
    zip(FINDING_COLORS, ("square", "triangle-up", "circle", "diamond"), strict=True)
)
ROLE_COLORS: dict[Role, str] = {"forget": "#332288", "adjacent": "#44aa99", "generic": "#999933"}
# Okabe and Ito's colours, for tags.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999")
RAMPS = {
    "blue": ["#f4f8fc", "#b7d4ea", "#4f9bcb", "#083e7d"],
    "purple": ["#f8f7fb", "#cfcde6", "#8f8bc1", "#45197f"],
    "orange": ["#fff7ef", "#fdc794", "#ef7d2e", "#852d05"],
}
LINES = alt.MarkDef("line", point=True)
DOTS = alt.MarkDef("point", filled=True, size=70, opacity=0.8)
FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"

_TEXT = {"labelFontSize": 11, "titleFontSize": 12, "labelColor": INK, "titleColor": INK}
CONFIG: dict[str, Any] = {
    "font": FONT,
    "padding": 8,
    "background": "white",
    "view": {"stroke": None, "continuousWidth": 360, "continuousHeight": 240},
    "axis": _TEXT
    | {"titleFontWeight": "normal", "titlePadding": 8, "labelLimit": 0, "gridColor": RULE}
    | {"domainColor": MUTED, "tickColor": MUTED},
    "legend": _TEXT
    | {"titleFontWeight": "normal", "orient": "bottom", "labelLimit": 0}
    | {"layout": {"bottom": {"direction": "vertical"}}, "symbolBaseFillColor": MUTED},
    "header": _TEXT | {"labelLimit": 0},
    "title": {"fontSize": 13, "color": INK, "anchor": "start", "subtitleColor": MUTED},
    "text": {"fontSize": 11, "color": INK},
    "range": {"category": list(PALETTE)},
}


def chart(rows: Sequence[Mapping[str, object]], **properties: Any) -> alt.Chart:
    """A chart of `rows`. Users' text goes in the values, never in the keys.

    The rows travel as they are: Altair would otherwise check each against its whole schema.
    """
    safe = [{k: plain(v) if isinstance(v, str) else v for k, v in row.items()} for row in rows]
    with alt.utils.schemapi.debug_mode(False):
        return alt.Chart(alt.InlineData(values=safe), **properties)


def tooltips(*fields: str) -> list[alt.Tooltip]:
    """Altair takes a few milliseconds over each channel that is given as a bare string."""
    return [alt.Tooltip(field) for field in fields]


def plot(rows: Sequence[Mapping[str, object]], mark: alt.MarkDef, **channels: Any) -> alt.Chart:
    """One mark for each of `rows`, which shows all its fields on hovering."""
    fields = (f"{key}:{'N' if isinstance(one, str) else 'Q'}" for key, one in rows[0].items())
    drawn: alt.Chart = chart(rows, mark=mark).encode(**channels, tooltip=tooltips(*fields))
    return drawn


def colored(field: str, colors: Mapping[Any, str], **legend: Any) -> alt.Color:
    """Each value of `field` in its own colour."""
    scale = alt.Scale(domain=[*colors], range=[*colors.values()])
    return alt.Color(f"{field}:N", scale=scale).legend(title=None, symbolOpacity=1, **legend)


def marked(field: str, marks: Mapping[str, tuple[str, str]]) -> dict[str, Any]:
    """The channels that give each value of `field` its own colour and shape."""
    colors, shapes = ({name: mark[at] for name, mark in marks.items()} for at in (0, 1))
    shape = alt.Shape(f"{field}:N").scale(domain=[*shapes], range=[*shapes.values()])
    return {"color": colored(field, colors), "shape": shape.title(None)}


def counted(field: str, **axis: Any) -> alt.X:
    """An axis of whole numbers."""
    return alt.X(f"{field}:Q", axis=alt.Axis(tickMinStep=1, format="d", **axis))


def stacked(panel: alt.Chart, field: str, order: Sequence[str], **style: Any) -> alt.FacetChart:
    """A panel for each value of `field`, one above the other."""
    header = alt.Header(title=None, labelOrient="top", labelAnchor="start", labelPadding=3)
    return panel.facet(row=alt.Row(f"{field}:N", sort=list(order), header=header), **style)


def specification(figure: Chart) -> dict[str, Any]:
    """Vega-Lite for the page and the exports. The tests check it against the schema."""
    spec = figure.to_dict(validate=False)
    spec["config"] = CONFIG
    # The bundled runtime warns about any version but its own, though it reads them all.
    spec["$schema"] = re.sub(r"(v\d+)[.\d]*\.json$", r"\1.json", spec["$schema"])
    return spec


def themed(figure: Chart) -> Any:
    """For use in Python. The legends' layout is Vega's own setting, which Altair refuses."""
    legend = {key: value for key, value in CONFIG["legend"].items() if key != "layout"}
    config: dict[str, Any] = CONFIG | {"legend": legend}
    return figure.configure(**config)
