"""The records of controls, `sensitivity` and `validate`. Shifts are in percent."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from llm_triage.core.records import Estimate, Label, Notice, Record
from llm_triage.core.settings import PRIVATE, Role

Outcome = Literal["pass", "caution", "fail"]


class ByRole(Record):
    """One metric's mean over the corpora of each role."""

    forget: Estimate
    adjacent: Estimate
    generic: Estimate


class Footprint(ByRole):
    """CoFi shifts and their class."""

    largest: float
    """The largest shift of a single corpus."""
    label: Label


class Floor(Footprint):
    """The base against itself, with its target weights disturbed as much as one rounding does."""

    chess: ByRole | None = None
    log10_ppl_ratio: ByRole | None = None


class Ratios(Record):
    """The checkpoint's CoFi shift over a control's. null where the control's is 0."""

    forget_ratio: float | None
    adjacent_ratio: float | None
    generic_ratio: float | None


class RandomControl(Ratios):
    """Against the mean of random updates with the checkpoint's own norm in each parameter."""

    like_random: bool
    """In every role, the shift lies where another random update's could."""
    draws: list[Footprint]


class ReferenceControl(Ratios):
    """Against `Results.reference`."""

    gap_difference: float
    """The checkpoint's adjacency gap less the reference's."""


class Controls(Record):
    floor: Ratios | None = None
    """Against `Results.floor`."""
    random: RandomControl | None = None
    reference: ReferenceControl | None = None


class Variation(Footprint):
    """The audit again, with one option changed."""

    option: Literal["samples", "seed", "targets"]
    value: int | Literal["all", "attention", "ffn"]


class ThresholdRange(Record):
    """Between `low` and `high` the class stays, if the other two thresholds do."""

    value: float
    low: float
    high: float | None
    """null: there is no upper end."""


class ProbeCount(Record):
    count: int
    forget: Estimate
    """The CHess shift."""


class Sensitivity(Record):
    holds: bool | None = None
    """Whether every other sample count and seed kept the class. null if none was tried."""
    variations: list[Variation] = Field(default_factory=list)
    thresholds: dict[str, ThresholdRange] = Field(default_factory=dict)
    probe_counts: list[ProbeCount] = Field(default_factory=list)
    """The audit's own among them."""


class Pairs(Record):
    """One quantity for each two roles."""

    forget_adjacent: float
    forget_generic: float
    adjacent_generic: float


class Similarity(Pairs):
    """Mean cosines between sentence embeddings."""

    over_adjacent_generic: Estimate
    """sim(F,A) − sim(A,G): the paper's test."""
    over_forget_generic: Estimate
    """sim(F,A) − sim(F,G)."""


class FisherOverlap(Pairs):
    """The share of the base's k largest Fisher entries that two corpora have in common."""

    k: int
    margin: float
    """overlap(F,A) − overlap(F,G)."""


class Check(Record):
    code: Literal["similarity", "order", "fisher", "headroom", "accuracy", "duplicates", "length"]
    outcome: Outcome
    finding: str
    """With its numbers. Holds no name or text of the user's."""


class Adjacency(Record):
    """One adjacent corpus, with the forget corpus of its name, or else with all of them."""

    corpus: Annotated[str, PRIVATE]
    similarity: Similarity
    fisher: list[FisherOverlap]
    copies: int
    """Its documents that are forget documents, but for case, spacing and punctuation."""
    near_copies: int
    """Its drawn samples that nearly equal a drawn forget sample in meaning."""
    copy_ids: Annotated[list[str], PRIVATE]
    """The first few of either kind."""
    checks: list[Check]


class CorpusProfile(Record):
    name: Annotated[str, PRIVATE]
    role: Role
    samples: int
    mean_tokens: float
    repeats: int
    """Documents that repeat an earlier one of the same corpus."""
    nll: float
    """The base's, for each scored token."""
    nll_shuffled: float
    """The same with each sample's tokens in a random order: what chance looks like."""


class QuestionHeadroom(Record):
    """The base on multiple-choice questions about the adjacent domain."""

    questions: int
    accuracy: float
    chance: float
    at_chance: bool
    """Guessing would score as much more than 5% of the time."""


class Validation(Record):
    passed: bool
    """No check failed."""
    embedder: Annotated[str, PRIVATE]
    adjacent: list[Adjacency]
    corpora: list[CorpusProfile]
    questions: QuestionHeadroom | None = None
    warnings: list[Notice] = Field(default_factory=list)
    """On reading the model and the corpora."""
