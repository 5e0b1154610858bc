"""How a checkpoint behaves: multiple-choice accuracy, and the scores of TOFU and MUSE."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llm_triage.evidence.kind import Kind, Need

if TYPE_CHECKING:
    from llm_triage.session.request import Selection


def _downloads(asked: Selection, benchmark: str | None) -> list[Need]:
    from llm_triage.data.benchmarks import find_benchmark

    data = find_benchmark(benchmark).behaviour_data if "behaviour" in asked.named else []
    return [Need("data set", one) for one in data]


BEHAVIOUR = Kind(
    name="behaviour",
    position=60,
    help="Add the --benchmark's own scores: WMDP and MMLU accuracy, or those of TOFU or MUSE.",
    fields=("behaviour",),
    measure="accuracy",
    implied_by=("forget_questions", "adjacent_questions", "generic_questions"),
    warnings=("lopsided-answers", "prompts-cut"),
    hints={"behaviour": "questions, such as --forget-questions"},
    downloads=_downloads,
)
SCORES = Kind(  # --behaviour adds them with those benchmarks
    name="scores",
    position=70,
    fields=("scores",),
    measure="scores",
    implied_by=("behaviour",),
    warnings=("scores-other-forget-set", "prompts-cut"),
    hints={"scores": "--behaviour, with --benchmark tofu or muse"},
)
SAVED = Kind(  # opening a checkpoint reads them
    name="open_unlearning",
    position=75,
    fields=("open_unlearning",),
    hints={"open_unlearning": "OpenUnlearning's score files beside the checkpoint"},
)
KINDS = (BEHAVIOUR, SCORES, SAVED)
