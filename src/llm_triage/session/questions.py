"""The multiple-choice questions of a run, for the kinds of evidence that ask them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_triage.core.records import Notice
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.questions import QuestionSet, find_sources, question_warnings, read_set
from llm_triage.errors import InputError, import_extra
from llm_triage.session.session import Session

if TYPE_CHECKING:
    from llm_triage.inference.multiple_choice import MultipleChoiceTask


def question_sets(session: Session) -> list[QuestionSet]:
    """Those that are given, and with --behaviour the benchmark's. Else the earlier run's."""
    request, shared = session.request, session.request.evidence.shared
    benchmark = find_benchmark(request.benchmark) if "behaviour" in request.evidence.named else None
    sources = find_sources(shared.questions, benchmark, request.data_dir, request.runtime)
    if asked := _asked_earlier(session):
        sources = sources or [one.source for one in asked.sets]
        if gone := [file for one in sources for file in one.files if not Path(file).is_file()]:
            cure = "Give --forget-questions, or to relearn --held-out"
            raise InputError(f"the audit's questions are gone. {cure}", gone[0])
    return [read_set(one, question_limit(session), session.protocol.seed) for one in sources]


def question_limit(session: Session) -> int | None:
    asked = _asked_earlier(session)
    return session.request.evidence.shared.max_questions or (asked.max_questions if asked else None)


def _asked_earlier(session: Session) -> Any:
    """The earlier run's record of its questions, unless others are given now."""
    earlier, given = session.request.earlier, session.request.evidence.shared.questions
    if earlier is None or any(given.values()):
        return None
    return next((c.behaviour for c in earlier.checkpoints if c.behaviour), None)


def task_of(
    session: Session, sets: Sequence[QuestionSet]
) -> tuple[MultipleChoiceTask, list[Notice]]:
    """The questions as tokens, and the warnings on them."""
    import_extra("lm_eval.api.task", "behaviour")
    from llm_triage.inference.multiple_choice import MultipleChoiceTask

    task = MultipleChoiceTask(sets, session.prompter)
    return task, [*question_warnings(sets), *session.check_prompts(task.samples)]
