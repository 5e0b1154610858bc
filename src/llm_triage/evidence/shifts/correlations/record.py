"""How shifts and behaviour go together across checkpoints."""

from __future__ import annotations

from typing import Literal

from llm_triage.core.records import Interval, Record


class Coefficient(Record):
    value: float
    interval: Interval | None
    """95%, by a BCa bootstrap. null under 6 checkpoints, or if resampling cannot move it."""
    p: float
    """Two-sided, by permutation."""


class Correlation(Record):
    x: Literal["forget_shift", "adjacency_gap", "generic_over_forget"]
    y: Literal["forget_drop", "behaviour_gap", "recovery"]
    among: Literal["all", "above chance", "not destructive"]
    checkpoints: int
    pearson: Coefficient
    spearman: Coefficient
