"""Putting the same questions to the base and to each checkpoint."""

from __future__ import annotations

from llm_triage.core.cache import key_of
from llm_triage.core.settings import Options
from llm_triage.data.questions import QuestionSet
from llm_triage.errors import InputError
from llm_triage.evidence.behaviour.matched import Matched
from llm_triage.evidence.measurement import Measurement
from llm_triage.inference.batches import tokens
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.questions import question_limit, question_sets, task_of
from llm_triage.session.session import Session


def plan(session: Session, options: Options) -> Measurement | None:
    if sets := question_sets(session):
        return Accuracy(session, sets)
    if session.request.benchmark is None:
        message = "--behaviour has no questions. Give --benchmark or --forget-questions"
        raise InputError(message, option="behaviour")
    return None


class Accuracy(Measurement):
    label = "Asking questions"

    def __init__(self, session: Session, sets: list[QuestionSet]) -> None:
        self.task, self.warnings = task_of(session, sets)
        self.content, self.cost = key_of(self.task.content), tokens(self.task.samples)
        self.limit = question_limit(session)

    def on_base(self, base: Model, results: Results) -> None:
        layout = [[one.source.role, one.source.name] for one in self.task.sets]
        marks = base.score(self.content, self.task.marks)
        self.matched = Matched(self.task.sets, marks, key_of(self.content, layout), self.limit)

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        checkpoint.behaviour = self.matched.compare(model.score(self.content, self.task.marks))
