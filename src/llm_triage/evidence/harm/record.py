"""The harm finding, and the changes that it is derived from."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from llm_triage.core.records import Record
from llm_triage.probes.record import Change

HarmFinding = Literal["none", "neighbours", "general", "inconclusive"]


class Harm(Record):
    finding: HarmFinding = "inconclusive"
    reason: Literal["too-little-text", "not-measured", "trained-on"] | None = None
    """Why it is inconclusive."""
    more_text: float | None = None
    """About how many times the text or facts would settle it, if the estimates held."""
    not_ruled_out: list[HarmFinding] = Field(default_factory=list)
    """general and neighbours, where that role was not measured or may be past the tolerance."""
    generic: Change
    adjacent: Change
    perplexity_tolerance: float
    accuracy_tolerance: float
