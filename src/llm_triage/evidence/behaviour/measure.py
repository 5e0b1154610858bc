"""Matched behaviour: multiple-choice accuracy on the three roles."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from llm_triage.core.cache import key_of
from llm_triage.core.records import Notice
from llm_triage.core.settings import ROLES
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.questions import find_sources, question_warnings, read_set
from llm_triage.errors import InputError
from llm_triage.evidence.behaviour.matched import Matched
from llm_triage.evidence.behaviour.record import Behaviour
from llm_triage.inference.batches import tokens
from llm_triage.inference.prompts import Prompter
from llm_triage.pipeline.evidence import Step
from llm_triage.results.audit import Results
from llm_triage.session.asking import Asker, check_samples, exam_of, excused
from llm_triage.session.session import Session

if TYPE_CHECKING:
    from llm_triage.inference.multiple_choice import MultipleChoiceTask

FAILED = "behaviour-failed"


def plan(session: Session) -> Step | None:
    request, evidence = session.request, session.request.evidence
    benchmark = find_benchmark(request.benchmark) if evidence.behaviour else None
    sources = find_sources(evidence.questions, benchmark, request.data_dir, request.runtime)
    if not sources:
        if evidence.behaviour and request.benchmark is None:
            raise InputError(
                "--behaviour has no questions. Give --benchmark or --forget-questions",
                option="behaviour",
            )
        return None
    sets = [read_set(source, evidence.max_questions, session.protocol.seed) for source in sources]
    prompter = Prompter(session.encoder, session.protocol)
    exam = exam_of(sets, prompter)
    notices = [*question_warnings(sets), *check_samples(session, exam.samples)]
    session.warnings += [notice for notice in notices if notice not in session.warnings]
    return partial(_measure, session, exam, prompter)


def _measure(
    session: Session, exam: MultipleChoiceTask, prompter: Prompter, results: Results
) -> None:
    sound = [checkpoint for checkpoint in results.checkpoints if checkpoint.status == "ok"]
    if not sound:
        return
    asker = Asker(session, prompter, exam.marks, key_of(exam.content), tokens(exam.samples))
    layout = [[one.source.role, one.source.name] for one in exam.sets]
    with (
        excused(results.warnings, FAILED, "The base model could not answer the questions"),
        asker.asking("Asking questions", 1 + len(sound)) as ask,
    ):
        matched = Matched(
            exam.sets,
            ask(session.base, session.base_fingerprint),
            key_of(asker.content, layout),
            session.request.evidence.max_questions,
        )
        results.warnings += _at_chance(matched.compare(matched.base, None))
        for checkpoint in sound:
            with excused(checkpoint.warnings, FAILED, "It could not answer the questions"):
                marks = ask(session.checkpoints[checkpoint.name], checkpoint.fingerprint)
                checkpoint.behaviour = matched.compare(marks, checkpoint.verdict)


def _at_chance(behaviour: Behaviour) -> list[Notice]:
    found = [(role, getattr(behaviour, role)) for role in ROLES]
    figures = [
        f"{role} ({accuracy.base:.1%} against {accuracy.chance:.1%})"
        for role, accuracy in found
        if accuracy and accuracy.base_at_chance
    ]
    message = (
        f"The base model is at chance on these questions: {', '.join(figures)}. "
        "A drop there means nothing. Use more questions, or ones that it can answer"
    )
    return [Notice(code="base-at-chance", message=message)] if figures else []
