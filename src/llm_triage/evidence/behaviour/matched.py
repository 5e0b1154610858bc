"""Section 4.4: relative drops in accuracy, the B-Gap, and how sure both are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llm_triage.core.settings import ROLES
from llm_triage.core.statistics import (
    Draws,
    Marks,
    interval,
    name_weights,
    resampled,
    weighted_mean,
)
from llm_triage.data.questions import QuestionSet, guessing
from llm_triage.evidence.behaviour.record import Behaviour, RoleAccuracy, SetAccuracy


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
