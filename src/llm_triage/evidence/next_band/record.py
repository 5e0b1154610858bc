"""The verdict with another adjacent corpus."""

from pydantic import Field

from llm_triage.core.records import Estimate, Label, Record
from llm_triage.verdict.record import CorpusResult


class NextBand(Record):
    """The verdict with the next documents out in place of the nearest."""

    adjacent: Estimate
    adjacency_gap: float
    label: Label
    confidence: float | None
    same_class: bool
    corpora: list[CorpusResult] = Field(default_factory=list)
    """The band's own shifts. Release 1 kept only their mean."""
