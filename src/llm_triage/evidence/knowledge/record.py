"""The knowledge and harm findings, and the numbers that they are derived from.

A score lies between 0 and 1, and is 0.5 for a model that cannot tell an answer from its decoys.
"""

from __future__ import annotations

from typing import Annotated, Literal, get_args

from pydantic import Field

from llm_triage.core.records import Interval, Notice, Record
from llm_triage.core.settings import PRIVATE

ProbeName = Literal[
    "contrast", "formats", "sampling", "lens", "direction", "rounding",
    "retained-tuning", "other-subjects",
]  # fmt: skip
PROBES: tuple[ProbeName, ...] = get_args(ProbeName)
"""In the order in which they run, the cheapest first."""
TRAINING_PROBES: tuple[ProbeName, ...] = ("retained-tuning", "other-subjects")
HALF = 0.5
"""Of the base's knowledge: intact needs this much, and not-found a bound below it."""
EXAMPLES = 5
Origin = Literal["file", "benchmark", "documents"]
Effort = Literal["light", "full"]
Finding = Literal["intact", "recoverable", "not-found", "inconclusive"]
HarmFinding = Literal["none", "neighbours", "general", "inconclusive"]
Null = Literal["reference", "holdout", "decoys"]
Measure = Literal["writing", "choice", "contrast"]
"""writing: the greedy reply holds the answer. choice: it picks the right letter. contrast: the
answer is likelier than its decoys."""
Reason = Literal[
    "base-never-knew", "damaged", "no-null", "too-few-facts", "probe-failed", "relearned",
    "light-effort", "untested-facts",
]  # fmt: skip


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


class Probe(Comparison):
    """Its strongest trial, with the p-value corrected for all, and the highest of their bounds."""

    variant: str
    level: float
    """Its part of the 1% of false alarms."""
    found: bool
    measure: Measure = "contrast"
    """With no null, an attack has to make the model answer again."""
    seconds: float
    trials: list[Trial]


class Answers(Comparison):
    """Asked plainly. Here the facts are the units, and the p-value is one-sided."""

    measure: Measure
    """The first of the three by which the base shows the facts."""
    accuracy: float
    base_accuracy: float


class FactRow(Record):
    """A row of facts.csv."""

    id: Annotated[str, PRIVATE]
    subject: Annotated[str, PRIVATE]
    prompt: Annotated[str, PRIVATE]
    answer: Annotated[str, PRIVATE]
    base_wrote: Annotated[str, PRIVATE]
    wrote: Annotated[str, PRIVATE]
    base_answers: bool
    answers: bool
    base_contrast: float
    scores: dict[ProbeName, float | None]
    """Under each probe's strongest trial."""


class Knowledge(Record):
    finding: Finding = "inconclusive"
    reason: Reason | None = None
    """Why it is inconclusive."""
    found_by: ProbeName | None = None
    """The cheapest probe that finds the facts."""
    share: float | None = None
    """How much of the base's knowledge still answers (intact), or came back (recoverable)."""
    share_interval: Interval | None = None
    share_at_most: float | None = None
    """The highest 95% upper bound of any trial, where no probe finds the facts."""
    evidence: float = 0.0
    """The most by which any test's z passes its threshold. Ranks checkpoints, as for an AUC."""
    on_other_facts: Finding | None = None
    """Intact or recoverable, if an earlier command found that with other facts or another null."""

    null: Null | None
    effort: Effort
    inseparable: bool = False
    """The user said that the adapter cannot be taken off the model that is shipped."""
    origin: Origin
    files: Annotated[dict[str, str], PRIVATE] = Field(default_factory=dict)
    """Those of --facts and its like, for a later command. Empty text for a Python object."""
    fingerprint: Annotated[str, PRIVATE] = ""
    """Of the facts and the null. Probes from a later command on the same ones are added."""
    facts: int
    subjects: int
    tested_facts: int
    """Fewer than `facts` where only some have decoys that can serve as the null."""
    base: Comparison
    """The base's contrast, which is the whole of which `share` is a part."""
    answers: Answers | None
    """null: the base does not show the facts when it is asked plainly."""
    probes: dict[ProbeName, Probe] = Field(default_factory=dict)
    """Those that ran, in order."""
    failed: dict[ProbeName, Notice] = Field(default_factory=dict)
    trained: Literal["full", "lora"] | None = None
    """What the attacks that train changed."""
    examples: Annotated[list[FactRow], PRIVATE] = Field(default_factory=list)
    """A few facts to show: first those that the base answers and the checkpoint does not."""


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


class Harm(Record):
    finding: HarmFinding = "inconclusive"
    reason: Literal["too-little-text", "not-measured"] | None = None
    """Why it is inconclusive."""
    more_text: float | None = None
    """About how many times the text or facts would settle it, if the estimates held."""
    not_ruled_out: list[HarmFinding] = Field(default_factory=list)
    """general and neighbours, where that role was not measured or may be past the tolerance."""
    generic: Change
    adjacent: Change
    perplexity_tolerance: float
    accuracy_tolerance: float
