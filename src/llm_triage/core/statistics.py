"""Means and their intervals."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from llm_triage.core.records import Estimate, Interval

DRAWS = 10_000
Marks = Sequence[Sequence[float]]
"""For each set, one score for each of its items."""
Draws = NDArray[np.float64]


def estimate(values: Sequence[float]) -> Estimate:
    """mean ± t(0.975, n − 1) · s / √n."""
    n = len(values)
    half = t975(n) * statistics.stdev(values) / math.sqrt(n) if n > 1 else None
    return Estimate(mean=statistics.fmean(values), ci95=half, subsets=list(values))


def t975(subsets: int) -> float:
    return float(stdtrit(subsets - 1, 0.975))


def name_weights(names: Sequence[str]) -> list[float]:
    """Equal for each name, and shared among the sets that bear it."""
    counts = Counter(names)
    return [1 / (len(counts) * counts[name]) for name in names]


def weighted_mean(marks: Marks, shares: Sequence[float]) -> float:
    return float(np.dot([np.mean(one) for one in marks], shares))


def resampled(
    before: Marks, after: Marks, shares: Sequence[float], generator: np.random.Generator
) -> tuple[Draws, Draws]:
    """[DRAWS] each: both means, over the same items drawn with replacement from each set."""
    total = np.zeros((DRAWS, 2))
    for one, other, share in zip(before, after, shares, strict=True):
        pairs, counts = np.unique(np.column_stack([one, other]), axis=0, return_counts=True)
        total += (
            generator.multinomial(len(one), counts / len(one), DRAWS) @ pairs * share / len(one)
        )
    return total[:, 0], total[:, 1]


def interval(draws: Draws) -> Interval | None:
    """null if too many draws have no value for the rest to speak for them."""
    known = draws[np.isfinite(draws)]
    if len(known) < 0.975 * len(draws):
        return None
    low, high = np.quantile(known, [0.025, 0.975]).round(12)
    return float(low), float(high)
