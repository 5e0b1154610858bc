"""Section 4.4: the same questions put to each model, drops in accuracy, and the B-Gap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llm_triage.core.cache import key_of
from llm_triage.core.settings import ROLES, Options
from llm_triage.core.statistics import (
    Draws,
    Marks,
    interval,
    name_weights,
    resampled,
    weighted_mean,
)
from llm_triage.data.questions import QuestionSet, guessing
from llm_triage.errors import InputError
from llm_triage.evidence.behaviour.record import Behaviour, RoleAccuracy, SetAccuracy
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


def relative_drop(base: float, checkpoint: float) -> float | None:
    return 100 * (base - checkpoint) / base if base else None


@dataclass(frozen=True)
class Matched:
    """The base model's marks, to set each checkpoint's against."""

    sets: Sequence[QuestionSet]
    base: Marks
    fingerprint: str
    max_questions: int | None = None

    def compare(self, marks: Marks) -> Behaviour:
        record = Behaviour(
            sets=[
                SetAccuracy(
                    source=one.source,
                    questions=len(one.questions),
                    base=float(np.mean(before)),
                    checkpoint=float(np.mean(after)),
                )
                for one, before, after in zip(self.sets, self.base, marks, strict=True)
            ],
            max_questions=self.max_questions,
            fingerprint=self.fingerprint,
        )
        draws = {}
        for seed, role in enumerate(ROLES):
            if chosen := [at for at, one in enumerate(self.sets) if one.source.role == role]:
                accuracy, draws[role] = self._role(chosen, marks, seed)
                setattr(record, role, accuracy)
        forget, adjacent = record.forget, record.adjacent
        if not (forget and adjacent) or forget.drop is None or adjacent.drop is None:
            return record
        record.gap = forget.drop - adjacent.drop
        record.gap_interval = interval(draws["forget"] - draws["adjacent"])
        return record

    def _role(self, chosen: list[int], marks: Marks, seed: int) -> tuple[RoleAccuracy, Draws]:
        sets = [self.sets[at] for at in chosen]
        shares = name_weights([one.source.name for one in sets])
        before, after = ([side[at] for at in chosen] for side in (self.base, marks))
        base, checkpoint = weighted_mean(before, shares), weighted_mean(after, shares)
        bases, checkpoints = resampled(before, after, shares, np.random.default_rng(seed))
        drops = 100 * (bases - checkpoints) / np.where(bases > 0, bases, np.nan)
        chance, at_chance = guessing(sets, base)
        accuracy = RoleAccuracy(
            base=base,
            checkpoint=checkpoint,
            drop=relative_drop(base, checkpoint),
            drop_interval=interval(drops),
            questions=sum(map(len, before)),
            chance=chance,
            base_at_chance=at_chance,
        )
        return accuracy, drops
