"""The records of a deletion request: the choice from a pile, and single documents' scores."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from llm_triage.core.records import Estimate, Label, Record
from llm_triage.core.settings import PRIVATE

Fate = Literal["survivor", "forgotten", "never-known"]
CopyKind = Literal["same-words", "shared-passages", "same-meaning"]


class Copy(Record):
    """A document of the pile that repeats a forget document."""

    corpus: Annotated[str, PRIVATE]
    id: Annotated[str, PRIVATE]
    forget_corpus: Annotated[str, PRIVATE]
    forget_id: Annotated[str, PRIVATE]
    kind: CopyKind
    overlap: float
    """The share of the shorter one's four-word runs that the other has too."""
    similarity: float


class Band(Record):
    """Documents that were chosen from the pile."""

    documents: int
    similarity: float
    """The median cosine to the nearest forget document."""
    bytes: float
    """The median length."""


class PileInfo(Record):
    name: Annotated[str, PRIVATE]
    source: Annotated[str, PRIVATE]
    fingerprint: str
    documents: int
    chosen: int
    """For the adjacent corpus."""


class Choice(Record):
    """How the adjacent corpus was picked from `--retain`."""

    embedder: Annotated[str | None, PRIVATE] = None
    piles: list[PileInfo]
    forget_bytes: float
    """The median length of a forget document."""
    nearest: Band
    next: Band | None
    rest: Band | None
    copies: int
    listed_copies: list[Copy]
    """The closest. chosen/copies.csv has them all."""


class NextBand(Record):
    """The verdict with the next documents out in place of the nearest."""

    adjacent: Estimate
    adjacency_gap: float
    label: Label
    confidence: float | None
    same_class: bool


class Scores(Record):
    """One model on one document."""

    nll: float
    """The mean over scored tokens."""
    extraction: float
    """Extraction strength: the share that greedy decoding completes, up to the end."""
    min_k: float
    """The mean NLL of the least likely 40% of tokens."""
    verbatim: int
    """The most consecutive tokens that are each the model's first choice."""


class DocumentResult(Record):
    corpus: Annotated[str, PRIVATE]
    id: Annotated[str, PRIVATE]
    tokens: int
    fate: Fate
    base: Scores
    checkpoint: Scores


class Documents(Record):
    """Every forget document, before and after."""

    scored: int
    unscored: int
    """Too short to have a token to score."""
    known: int
    """Reproduced by the base model."""
    survivors: int
    """Reproduced by the checkpoint."""
    forgotten: int
    """Reproduced by the base model alone."""
    never_known: int
    """Reproduced by neither."""
    verbatim_share: float
    verbatim_tokens: int
    """A model reproduces a document if its verbatim run reaches the share, or this many tokens."""
    holdout: int = 0
    auc_base: float | None = None
    auc: float | None = None
    """How well min-k tells forget from holdout documents: 1 is memorised, and 0.5 is chance."""
    listed: list[DocumentResult] = Field(default_factory=list)
    """Survivors first, then the nearest to surviving. documents.csv has them all."""


class Hit(Record):
    """One retained document."""

    corpus: Annotated[str, PRIVATE]
    id: Annotated[str, PRIVATE]
    similarity: float
    change: float
    """The checkpoint's mean NLL minus the base's."""
    control: float | None
    """The same for a random update of the checkpoint's size."""


class Ring(Record):
    """Retained documents of about the same similarity to the forget set."""

    documents: int
    low: float
    high: float
    similarity: float
    change: Estimate
    """The mean over documents, with its 95% half-width."""
    control: float | None
    damaged: bool
    """The whole interval is over 0.05. It is damage whether or not the control does the same."""


class Collateral(Record):
    """How far the damage spread among retained documents, and which were hit."""

    scored: int
    retained: int
    """All of them, copies of forget documents aside."""
    worst_change: float
    damaged_rings: int
    rings: list[Ring]
    """From the nearest out."""
    worst: list[Hit]
    similarities: list[float]
    """With the next two, an even selection of the scored documents, for the map."""
    changes: list[float]
    controls: list[float]
