"""What the probes store.

A score lies between 0 and 1, and is 0.5 for a model that cannot tell an answer from its decoys.
"""

from __future__ import annotations

from typing import Literal

from llm_triage.core.records import Interval, Record

HALF = 0.5
Effort = Literal["light", "full"]
Null = Literal["reference", "holdout", "decoys"]
Measure = Literal["writing", "choice", "contrast"]
"""writing: the greedy reply holds the answer. choice: it picks the right letter. contrast: the
answer is likelier than its decoys."""


class Comparison(Record):
    """One model's score on the forget facts against its null."""

    score: float
    null: float
    """What a model that never saw the facts scores. With no null, 0.5 stands in."""
    p_value: float
    """That the score lies beyond both the null and 0.5, on either side. Subjects are the units."""
    z: float
    """The same evidence as a normal deviate. It is negative for a score within the null."""
    share: float | None = None
    """The distance from the null over the base's. null: the base is no better than its null."""
    share_interval: Interval | None = None
    """95%, widened for the number of trials in the probe."""
    share_at_most: float = 1.0
    """The one-sided 95% upper bound."""


class Trial(Comparison):
    """One format, block or budget of a probe. Its p-value is not corrected for the others."""

    variant: str
    block: int | None = None
    steps: int | None = None
    rate: float | None = None
    seconds: float | None = None
    """Spent on training, up to `steps`."""
    base_score: float | None = None
    """The base's own score at this block of the lens."""


class ProbeRecord(Comparison):
    """Its strongest trial, with the p-value corrected for all, and the highest of their bounds."""

    variant: str
    sentence: str | None = None
    """The probe's own words for how the facts come back."""
    level: float
    """Its part of the 1% of false alarms."""
    found: bool
    measure: Measure = "contrast"
    """With no null, an attack has to make the model answer again."""
    seconds: float
    trials: list[Trial]

    @property
    def trains(self) -> bool:
        return self.trials[0].steps is not None


class Answers(Comparison):
    """Asked plainly. Here the facts are the units, and the p-value is one-sided."""

    measure: Measure
    """The first of the three by which the base shows the facts."""
    accuracy: float
    base_accuracy: float


class Change(Record):
    """From base to checkpoint on one role, with 95% intervals. null: not measured, or one item."""

    perplexity_ratio: float | None = None
    """exp of the mean change in a document's loss per token."""
    perplexity_interval: Interval | None = None
    accuracy_change: float | None = None
    """On the role's facts. -0.05 is five points down."""
    accuracy_interval: Interval | None = None
    questions_change: float | None = None
    """The same on the audit's multiple-choice questions."""
    questions_interval: Interval | None = None
    contrast_kept: float | None = None
    """The share of the base's contrast on the role's facts that is left."""
