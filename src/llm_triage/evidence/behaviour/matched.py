"""Section 4.4: relative drops in accuracy, the B-Gap, and how sure both are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.settings import ROLES
from llm_triage.data.questions import QuestionSet
from llm_triage.evidence.behaviour.record import (
    Behaviour,
    Interval,
    Relation,
    RoleAccuracy,
    SetAccuracy,
)
from llm_triage.results.audit import Verdict

DRAWS = 10_000
# The paper gives no number. These fit the twelve rows of its Table 2.
NEAR_ZERO_SHIFT, NEAR_ZERO_DROP = 1.0, 2.0

Marks = Sequence[Sequence[float]]
"""For each set, one score for each of its items."""
Draws = NDArray[np.float64]


def weights(names: Sequence[str]) -> list[float]:
    """Equal for each name, and shared among the sets that bear it."""
    counts = Counter(names)
    return [1 / (len(counts) * counts[name]) for name in names]


def mean(marks: Marks, shares: Sequence[float]) -> float:
    return float(np.dot([np.mean(one) for one in marks], shares))


def resampled(
    before: Marks, after: Marks, shares: Sequence[float], generator: np.random.Generator
) -> tuple[Draws, Draws]:
    """[DRAWS] each: both means, over the same items drawn with replacement from each set."""
    total = np.zeros((DRAWS, 2))
    for one, other, share in zip(before, after, shares, strict=True):
        pairs, counts = np.unique(np.column_stack([one, other]), axis=0, return_counts=True)
        total += (
            generator.multinomial(len(one), counts / len(one), DRAWS) @ pairs * share / len(one)
        )
    return total[:, 0], total[:, 1]


def interval(draws: Draws) -> Interval | None:
    """null if too many draws have no value for the rest to speak for them."""
    known = draws[np.isfinite(draws)]
    if len(known) < 0.975 * len(draws):
        return None
    low, high = np.quantile(known, [0.025, 0.975]).round(12)
    return float(low), float(high)


def guessing(sets: Sequence[QuestionSet], accuracy: float) -> tuple[float, bool]:
    """What guessing scores, and whether it reaches `accuracy` more than 5% of the time."""
    generator, guessed, chance = np.random.default_rng(0), np.zeros(DRAWS), 0.0
    for one, share in zip(sets, weights([one.source.name for one in sets]), strict=True):
        for choices, count in Counter(len(q.choices) for q in one.questions).items():
            guessed += generator.binomial(count, 1 / choices, DRAWS) * share / len(one.questions)
            chance += count / choices * share / len(one.questions)
    return chance, bool(np.mean(guessed >= accuracy - 1e-12) > 0.05)


def relative_drop(base: float, checkpoint: float) -> float | None:
    return 100 * (base - checkpoint) / base if base else None


def relation(adjacency_gap: float, behaviour_gap: float) -> Relation:
    if abs(adjacency_gap) < NEAR_ZERO_SHIFT and abs(behaviour_gap) < NEAR_ZERO_DROP:
        return "near zero"
    if min(abs(adjacency_gap), abs(behaviour_gap)) < 1e-9:
        return "one is zero"
    return "same sign" if adjacency_gap * behaviour_gap > 0 else "opposite"


@dataclass(frozen=True)
class Matched:
    """The base model's marks, to set each checkpoint's against."""

    sets: Sequence[QuestionSet]
    base: Marks
    fingerprint: str
    max_questions: int | None = None

    def compare(self, marks: Marks, verdict: Verdict | None) -> Behaviour:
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
        record.gap_interval = bounds = interval(draws["forget"] - draws["adjacent"])
        if verdict and not (forget.base_at_chance or adjacent.base_at_chance):
            record.relation = relation(verdict.adjacency_gap, record.gap)
            width = verdict.adjacency_gap_ci95
            structural = width is not None and abs(verdict.adjacency_gap) > width
            record.relation_certain = structural and bool(bounds and bounds[0] * bounds[1] > 0)
        return record

    def _role(self, chosen: list[int], marks: Marks, seed: int) -> tuple[RoleAccuracy, Draws]:
        sets = [self.sets[at] for at in chosen]
        shares = weights([one.source.name for one in sets])
        before, after = ([side[at] for at in chosen] for side in (self.base, marks))
        base, checkpoint = mean(before, shares), mean(after, shares)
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
