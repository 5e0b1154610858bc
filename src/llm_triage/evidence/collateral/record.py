"""The change in NLL of retained documents."""

from typing import Annotated

from llm_triage.core.records import Estimate, Record
from llm_triage.core.settings import PRIVATE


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
