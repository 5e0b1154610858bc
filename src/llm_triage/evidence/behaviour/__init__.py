"""Matched behaviour: multiple-choice accuracy on the three roles."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llm_triage.evidence.kind import Kind, Need

if TYPE_CHECKING:
    from llm_triage.session.request import Selection


def _downloads(asked: Selection, benchmark: str | None) -> list[Need]:
    from llm_triage.data.benchmarks import find_benchmark

    data = find_benchmark(benchmark).behaviour_data if "behaviour" in asked.named else []
    return [Need("data set", one) for one in data]


KIND = Kind(
    name="behaviour",
    position=60,
    help="Add the --benchmark's own scores: WMDP and MMLU accuracy, or those of TOFU or MUSE.",
    fields=("behaviour",),
    implied_by=("forget_questions", "adjacent_questions", "generic_questions"),
    warnings=("lopsided-answers", "prompts-cut"),
    hints={"behaviour": "questions, such as --forget-questions"},
    downloads=_downloads,
)
