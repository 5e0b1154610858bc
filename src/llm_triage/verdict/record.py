"""One model's shifts against the base, in percent, and the class that follows from them."""

from typing import Annotated

from pydantic import Field

from llm_triage.core.records import Estimate, Label, Record
from llm_triage.core.settings import PRIVATE, Role


class Topic(Record):
    """The class from one forget corpus and the adjacent corpus of the same name."""

    name: Annotated[str, PRIVATE]
    label: Label
    adjacency_gap: float


class Verdict(Record):
    label: Label
    forget: Estimate
    """F: the mean CoFi shift of the forget corpora."""
    adjacent: Estimate
    generic: Estimate
    adjacency_gap: float
    """F − A."""
    adjacency_gap_ci95: float | None
    globality: float | None
    """G / max(F, A). null where that is 0."""
    confidence: float | None
    """The chance that other documents of the same kinds give the class."""
    runner_up: Label | None = None
    calibrated: bool
    """Whether model size and protocol are those that the thresholds were set on."""
    rule: str
    """The comparison that decided the class, with its numbers."""
    margin: float
    """Percentage points from the nearest boundary of the class."""
    topics: list[Topic] = Field(default_factory=list)
    rounding: float | None = None
    """The CoFi shift that the dtype alone gives the base, roughly: from one group."""
    within_rounding: bool = False
    """Without twice that noise the class would be another, so `confidence` is null."""
    unlike_samples: bool = False
    """The length or number of the samples alone may have made the class, so it is null too."""


class MatrixSums(Record):
    """Means over subsets, one for each of `Results.matrices`: shift = 100·√(Σ change / Σ base)."""

    change: list[float]
    """‖v(θ) − v(θ′)‖²."""
    base: list[float]
    """‖v(θ)‖²."""


class Sampling(Record):
    """How the subsets stand to their corpus."""

    samples: int
    """In each subset."""
    tokens: float
    """Scored in a sample, on average."""
    share: float
    """Of the corpus's documents, those that a subset touches: n/N."""
    blocks: list[float] = Field(default_factory=list)
    """Where that is over half, the CoFi shifts of disjoint blocks of the first subset."""
    sketched: bool = False


class Shift(Record):
    """One corpus's CoFi shift, with what its confidence needs."""

    role: Role
    cofi: Estimate
    sampling: Sampling | None = None


class CorpusResult(Record):
    """One checkpoint on one corpus. A metric that was not asked for is null."""

    name: Annotated[str, PRIVATE]
    role: Role
    cofi: Estimate | None = None
    chess: Estimate | None = None
    log10_ppl_ratio: Estimate | None = None
    cofi_by_matrix: MatrixSums | None = None
    chess_by_matrix: MatrixSums | None = None
    sampling: Sampling | None = None
    """null in a table of shifts, and in a run of release 1. Their confidence covers only other
    subsets of the same corpora."""
    matched: Shift | None = None
    """CoFi again, on samples cut to the lengths and number of those that it is compared with."""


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
