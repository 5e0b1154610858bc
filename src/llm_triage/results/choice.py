"""How `--retain` picked the adjacent corpus."""

from __future__ import annotations

from typing import Annotated, Literal

from llm_triage.core.records import Record
from llm_triage.core.settings import PRIVATE

CopyKind = Literal["same-words", "shared-passages", "same-meaning"]


class Copy(Record):
    """A retained document that repeats a forget document."""

    corpus: Annotated[str, PRIVATE]
    id: Annotated[str, PRIVATE]
    forget_corpus: Annotated[str, PRIVATE]
    forget_id: Annotated[str, PRIVATE]
    kind: CopyKind
    overlap: float
    """The share of the shorter one's four-word runs that the other has too."""
    similarity: float


class Band(Record):
    """Documents that were chosen from the retained set."""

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
    copy_overlap: float | None = None
    copy_similarity: float | None = None
    """The two thresholds that made a document a copy. Release 1 did not keep them."""
