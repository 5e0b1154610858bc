"""The shifts, in percent, under other options and with another adjacent corpus."""

from typing import Literal

from pydantic import Field

from llm_triage.core.records import Estimate, Label, Record
from llm_triage.verdict.record import CorpusResult, Footprint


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


class NextBand(Record):
    """The verdict with the next documents out in place of the nearest."""

    adjacent: Estimate
    adjacency_gap: float
    label: Label
    confidence: float | None
    same_class: bool
    corpora: list[CorpusResult] = Field(default_factory=list)
    """The band's own shifts. Release 1 kept only their mean."""
