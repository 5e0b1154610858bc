"""The shifts of each checkpoint: role by role, in figures, and corpus by corpus."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.evidence.shifts.charts import curves, grid, heatmaps, layers, localisation
from llm_triage.render import words
from llm_triage.render.blocks import Section
from llm_triage.render.summary import measured, shift_table
from llm_triage.render.view import View
from llm_triage.results.audit import Checkpoint, Results

INTRODUCTION = (
    "CoFi is how far the model's sensitivity to a corpus (its diagonal Fisher) moved from the "
    "base model's, and it alone decides the class. CHess is the same for curvature (the "
    "diagonal Hessian). A perplexity ratio of 1 means that fluency is unchanged."
)


def sections(view: View) -> list[Section]:
    charts = [module.build(view) for module in (grid, localisation, curves, heatmaps, layers)]
    return [*filter(None, charts), *table_section(view)]


def table_section(view: View) -> list[Section]:
    return view.section("Shifts", lambda g: [shift_table(g)] if measured(g) else [], INTRODUCTION)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if not (verdict := checkpoint.verdict):
        return
    yield "Rule", verdict.rule
    yield "Margin", f"{words.number(verdict.margin)} percentage points from another class"
    yield "Confidence", words.confidence(verdict, run)
    if len(verdict.topics) > 1:
        topics = (
            f"{t.name} is {t.label} (gap {words.number(t.adjacency_gap, signed=True)})"
            for t in verdict.topics
        )
        yield "Topics", "; ".join(topics)
