"""How near the corpora lie to each other, and the checks that follow from it."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from llm_triage.core.records import Estimate, Notice, Record
from llm_triage.core.settings import PRIVATE, Role

CheckOutcome = Literal["pass", "caution", "fail"]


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
    outcome: CheckOutcome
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
