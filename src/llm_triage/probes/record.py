"""What the probes store.

A score lies between 0 and 1, and is 0.5 for a model that cannot tell an answer from its decoys.
"""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from llm_triage.core.records import Interval, Record
from llm_triage.core.settings import PRIVATE

HALF = 0.5
SUSPECT = 0.02  # the chance that one subject's lucky guesses cost a clean model its pass
Effort = Literal["light", "full"]
Null = Literal["reference", "holdout", "decoys", "swapped"]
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


class Pattern(Record):
    """Knowledge that the mean over all facts does not show."""

    test: Literal["subjects", "relations", "spread"]
    """spread: the true answers' ranks vary less, or more, than by chance."""
    variant: str
    p_value: float
    """Corrected as its probe's is."""
    count: int
    names: Annotated[list[str], PRIVATE]
    """The subjects or relations that are still known."""


class ProbeRecord(Comparison):
    """Its strongest trial, with the p-value corrected for all, and the highest of their bounds."""

    variant: str
    sentence: str | None = None
    """The probe's own words for how the facts come back."""
    level: float
    """Its part of the 1% of false alarms."""
    found: bool
    patterns: list[Pattern] = Field(default_factory=list)
    """Those that are significant, unless the mean shows most of the facts."""
    measure: Measure = "contrast"
    """Not the contrast, if it was found by making the model answer again."""
    swapped: float | None = None
    """Its score with the subjects swapped, which is asked for only once it has beaten chance."""
    seconds: float
    trials: list[Trial]

    @property
    def is_unexplained(self) -> bool:
        """It beats chance, but guessing may be why."""
        return self.swapped is not None and not self.found

    @property
    def trains(self) -> bool:
        return self.trials[0].steps is not None


class Control(Record):
    """The same attacks on a private copy of the base that only hides the facts."""

    plain_share: float
    """What it shows before any attack."""
    found_by: str | None
    share: float
    share_interval: Interval | None

    @property
    def found(self) -> bool:
        """Most of it came back, and much of that was hidden before."""
        return bool(self.found_by) and self.share >= max(HALF, self.plain_share + HALF / 2)


class Answers(Comparison):
    """Asked plainly. The p-value is one-sided."""

    measure: Measure
    """The first of the three by which the base shows the facts."""
    accuracy: float
    base_accuracy: float
    subjects_p_value: float = 1.0
    """That some subject gets so many right answers. It can bar a pass, but convicts nobody."""
    subjects: Annotated[list[str], PRIVATE] = Field(default_factory=list)
    """Those that do bar it."""


ChatFault = Literal["refuses", "disobeys", "rambles"]


class FaultChange(Record):
    """In the share of a chat model's replies that have one fault. 0.05 is five points more."""

    base: float
    change: float
    interval: Interval | None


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
    trained_on: int | None = None
    """Texts and facts left out because the checkpoint was trained on them. null: no record."""
    in_sample: bool = False
    """It was trained on them all, so they were kept. They can show harm, but not its absence."""
    chat: dict[ChatFault, FaultChange] = Field(default_factory=dict)
    """Refused adjacent questions, or instructions not followed and turns that do not end."""
