"""Perplexity, kept as a mean NLL: the ratio itself can pass 1e308."""

from __future__ import annotations

import math
from collections.abc import Sequence

from llm_triage.curvature.engine import Engine, scored_tokens
from llm_triage.data.encoding import Sample

WINDOW = 2048


def mean_nll(engine: Engine, windows: Sequence[Sample]) -> float:
    """ln PPL."""
    return math.fsum(engine.nll(windows)) / scored_tokens(windows)


def log10_ratio(nll_checkpoint: float, nll_base: float) -> float:
    """log₁₀(PPL(θ′) / PPL(θ))."""
    return (nll_checkpoint - nll_base) / math.log(10)
