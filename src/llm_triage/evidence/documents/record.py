"""Each forget document's scores, and the change in NLL of retained documents."""

from typing import Annotated, Literal

from pydantic import Field

from llm_triage.core.records import Estimate, Record
from llm_triage.core.settings import PRIVATE

Fate = Literal["survivor", "forgotten", "never-known"]


class DocumentScores(Record):
    """One model on one document."""

    nll: float
    """The mean over scored tokens."""
    extraction: float
    """Extraction strength: the share that greedy decoding completes, up to the end."""
    min_k: float
    """The mean NLL of the least likely 40% of tokens."""
    verbatim: int
    """The most consecutive tokens that are each the model's first choice, shared wording aside."""


class DocumentResult(Record):
    corpus: Annotated[str, PRIVATE]
    id: Annotated[str, PRIVATE]
    tokens: int
    own_tokens: int | None = None
    """Less the wording that many documents share. null in a run of release 1, which counted all."""
    fate: Fate
    base: DocumentScores
    checkpoint: DocumentScores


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
