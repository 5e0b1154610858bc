"""How far a corpus's shift may lie from that of other documents of its kind.

J subsets each hold n of N documents, and their shifts have the variance s². They overlap, so the
variance of their mean is s²·(1/J + n/(N − n)) (Nadeau and Bengio 2003). As n nears N, s² shows only
how samples fall into groups. The second term then comes from K disjoint blocks of one subset.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.statistics import t975
from llm_triage.verdict.record import Sampling, Shift

DRAWS = 20_000
PAPER_SUBSETS = 3  # assumed behind a half-width that comes without its subsets
PRINTED_ERROR = 0.003  # the standard error of rounding to two decimals
LEAST_ERROR = 1e-6  # of a shift, so that a tie is never sure
SKETCH_ERROR = 0.02  # of a shift, where no second subset shows it
BLOCKS_FROM = 0.5  # n/N
BLOCK_ALLOWANCE = 2  # times the variance: a shift is no mean, and falls more slowly than 1/n
ALIKE = 1.02  # lengths and numbers of samples within this factor need no matching


def errors(shift: Shift) -> list[tuple[float, int]] | None:
    """Independent standard errors, each with its degrees of freedom. None: unknown."""
    estimate, sampling = shift.cofi, shift.sampling
    subsets = len(estimate.subsets) or PAPER_SUBSETS
    least = LEAST_ERROR * estimate.mean if estimate.subsets else PRINTED_ERROR
    own = None if estimate.ci95 is None else max(least, estimate.ci95 / t975(subsets))  # s/√J
    if sampling and sampling.blocks:
        count, mean = len(sampling.blocks), statistics.fmean(sampling.blocks)
        # A block has fewer samples and so another level. Its spread is scaled up, never down.
        spread = statistics.stdev(sampling.blocks) * max(1, estimate.mean / mean if mean else 0)
        error = spread * math.sqrt(BLOCK_ALLOWANCE * sampling.share / count)
        if own is None:
            sketch = SKETCH_ERROR * estimate.mean * sampling.sketched
            return [(max(least, math.hypot(error, sketch)), count - 1)]
        return [(own, subsets - 1), (error, count - 1)]
    share = sampling.share if sampling else 0.0
    if own is None or share >= 1:
        return None
    return [(own * math.sqrt(1 + subsets * share / (1 - share)), subsets - 1)]


def simulate(shifts: Sequence[Shift]) -> NDArray[np.float64] | None:
    """[shifts, DRAWS] from seeded t distributions. None: some shift has no error."""
    parts = [own for shift in shifts if (own := errors(shift)) is not None]
    if len(parts) < len(shifts):
        return None
    draws = iter(_t_draws(tuple(df for own in parts for _, df in own)))
    noise = (sum(error * next(draws) for error, _ in own) for own in parts)
    return np.stack([shift.cofi.mean + own for shift, own in zip(shifts, noise, strict=True)])


@lru_cache(maxsize=16)
def _t_draws(freedoms: tuple[int, ...]) -> list[NDArray[np.float64]]:
    """The checkpoints of a run all take the same ones."""
    generator = np.random.default_rng(0)
    return [generator.standard_t(df, DRAWS) for df in freedoms]


def confounding(samplings: Sequence[Sampling]) -> float:
    """The most by which unlike samples alone could multiply the ratio of two shifts.

    A group's loss is a mean over its tokens, so its squared gradient changes at most as the square
    of their number. The number of samples matters less.
    """

    def ratio(values: Sequence[float]) -> float:
        found = max(values) / min(values) if values else 1.0
        return found if found > ALIKE else 1.0

    return ratio([s.tokens for s in samplings]) ** 2 * ratio([s.samples for s in samplings])
