"""Matched behaviour: multiple-choice accuracy on the three roles."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from llm_triage.behaviour.data import family
from llm_triage.behaviour.matched import Matched
from llm_triage.behaviour.prompts import Prompter
from llm_triage.behaviour.questions import doubts, find_sources, read_set
from llm_triage.errors import InputError
from llm_triage.measures.engine import tokens
from llm_triage.results.audit import Results
from llm_triage.results.behaviour import Behaviour
from llm_triage.results.fields import Notice
from llm_triage.settings import ROLES
from llm_triage.store.cache import key_of
from llm_triage.workflows.asking import Asker, check_samples, exam_of, excused
from llm_triage.workflows.evidence import Step
from llm_triage.workflows.job import Job

if TYPE_CHECKING:
    from llm_triage.behaviour.harness import Exam

FAILED = "behaviour-failed"


def plan(job: Job) -> Step | None:
    request, evidence = job.request, job.request.evidence
    wmdp = evidence.behaviour and family(request.benchmark) == "wmdp"
    sources = find_sources(evidence.questions, wmdp, request.data_dir, request.runtime)
    if not sources:
        if evidence.behaviour and request.benchmark is None:
            raise InputError("--behaviour has no questions. Give --benchmark or --forget-questions")
        return None
    sets = [read_set(source, evidence.max_questions, job.protocol.seed) for source in sources]
    prompter = Prompter(job.encoder, job.protocol)
    exam = exam_of(sets, prompter)
    notices = [*doubts(sets), *check_samples(job, exam.samples)]
    job.warnings += [notice for notice in notices if notice not in job.warnings]
    return partial(_measure, job, exam, prompter)


def _measure(job: Job, exam: Exam, prompter: Prompter, results: Results) -> None:
    sound = [checkpoint for checkpoint in results.checkpoints if checkpoint.status == "ok"]
    if not sound:
        return
    asker = Asker(job, prompter, exam.marks, key_of(exam.content), tokens(exam.samples))
    layout = [[one.source.role, one.source.name] for one in exam.sets]
    with (
        excused(results.warnings, FAILED, "The base model could not answer the questions"),
        asker.asking("Asking questions", 1 + len(sound)) as ask,
    ):
        matched = Matched(
            exam.sets,
            ask(job.base, job.base_fingerprint),
            key_of(asker.content, layout),
            job.request.evidence.max_questions,
        )
        results.warnings += _at_chance(matched.compare(matched.base, None))
        for checkpoint in sound:
            with excused(checkpoint.warnings, FAILED, "It could not answer the questions"):
                marks = ask(job.checkpoints[checkpoint.name], checkpoint.fingerprint)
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
