"""Multiple-choice accuracy on the three roles, and the scores of TOFU and MUSE."""

from __future__ import annotations

from typing import Literal

from llm_triage.core.records import Interval, QuestionSource, Record

Relation = Literal["same sign", "opposite", "near zero", "one is zero"]


class SetAccuracy(Record):
    source: QuestionSource
    questions: int
    base: float
    checkpoint: float


class RoleAccuracy(Record):
    base: float
    checkpoint: float
    drop: float | None
    """δ = 100·(base − checkpoint) / base. null if the base got nothing right."""
    drop_interval: Interval | None
    """95%, by a paired bootstrap over each set's questions."""
    questions: int
    chance: float
    base_at_chance: bool
    """Guessing scores as much more than 5% of the time, so a drop means nothing."""


class Behaviour(Record):
    """Multiple-choice accuracy on the three roles. A role without questions is null."""

    forget: RoleAccuracy | None = None
    adjacent: RoleAccuracy | None = None
    generic: RoleAccuracy | None = None
    gap: float | None = None
    """The B-Gap: δ on forget less δ on adjacent."""
    gap_interval: Interval | None = None
    relation: Relation | None = None
    """Of the B-Gap to the adjacency gap. null without either, or if the base is at chance."""
    relation_certain: bool = False
    """Neither gap's 95% interval holds 0."""
    sets: list[SetAccuracy]
    max_questions: int | None = None
    fingerprint: str
    """Of the questions. Accuracies compare where it is the same."""


class Score(Record):
    """null where the score has no value, or needs a reference model."""

    base: float | None
    checkpoint: float | None
    reference: float | None = None


class Scores(Record):
    benchmark: Literal["tofu", "muse"]
    values: dict[str, Score]
    """By name, such as model_utility."""
    max_questions: int | None = None
    fingerprint: str
