"""The report's sections. Each module here has `build(view) -> Section | None`."""

from __future__ import annotations

import importlib

from llm_triage.render.blocks import Section
from llm_triage.render.view import View

# In the page's order.
SECTIONS = (
    "verdicts",
    "grid",
    "localisation",
    "curves",
    "shifts",
    "survivors",
    "collateral",
    "choice",
    "open_unlearning",
    "behaviour",
    "scores",
    "relearning",
    "correlations",
    "controls",
    "sensitivity",
    "validation",
    "heatmaps",
    "layers",
    "provenance",
)


def build_sections(view: View) -> list[Section]:
    """The sections that have something to show."""
    from altair.utils.schemapi import debug_mode

    modules = [importlib.import_module(_home(name)) for name in SECTIONS]
    with debug_mode(False):  # else Altair checks every part against its schema as it is made
        built: list[Section | None] = [module.build(view) for module in modules]
    return [section for section in built if section and section.blocks]


def _home(name: str) -> str:
    kinds = {"choice": "next_band", "relearning": "relearn", "survivors": "documents"}
    if name in ("verdicts", "provenance"):
        return f"{__name__}.{name}"
    if name in ("curves", "grid", "heatmaps", "layers", "localisation"):
        return f"llm_triage.evidence.shifts.charts.{name}"
    return f"llm_triage.evidence.{(kinds | {'validation': 'validate'}).get(name, name)}.views"
