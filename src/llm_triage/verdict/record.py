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
    """The share of draws from the corpora's t distributions that keep the class."""
    runner_up: Label | None = None
    calibrated: bool
    """Whether model size and protocol are those that the thresholds were set on."""
    rule: str
    """The comparison that decided the class, with its numbers."""
    margin: float
    """Percentage points from the nearest boundary of the class."""
    topics: list[Topic] = Field(default_factory=list)
    rounding: float | None = None
    """The CoFi shift that the number type alone gives the base, roughly: from one group."""
    within_rounding: bool = False
    """Without twice that noise the class would be another, so `confidence` is null."""


class MatrixSums(Record):
    """Means over subsets, one for each of `Results.matrices`: shift = 100·√(Σ change / Σ base)."""

    change: list[float]
    """‖v(θ) − v(θ′)‖²."""
    base: list[float]
    """‖v(θ)‖²."""


class CorpusResult(Record):
    """One checkpoint on one corpus. A metric that was not asked for is null."""

    name: Annotated[str, PRIVATE]
    role: Role
    cofi: Estimate | None = None
    chess: Estimate | None = None
    log10_ppl_ratio: Estimate | None = None
    cofi_by_matrix: MatrixSums | None = None
    chess_by_matrix: MatrixSums | None = None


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
