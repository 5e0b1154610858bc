"""Scores against their null. Facts about one subject go together, so subjects are the units.

For a mean m of N scores, subject g with n_g of them has the influence
u_g = Σ_{i in g} (x_i − m) / (N·√(1 − n_g/N)). Σ u_g² is the variance, and differences of means
have the differences of their influences, whether they are paired or not. Tests are Student's t.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from llm_triage.core.records import Interval
from llm_triage.probes.record import Comparison

Array = NDArray[np.float64]
CHANCE = 0.5
MARGIN = 0.02  # no null is exact, and enough subjects would make any bias significant
MOST_Z = 37.0  # its p-value is the last that a float holds
BASE_LEVEL = 0.01  # that the base knows the facts, which convicts no checkpoint
ANSWERS_LEVEL = 0.001
PROBES_LEVEL = 0.01 - ANSWERS_LEVEL  # for all probes together
SHARES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Mean:
    value: float
    influence: Array
    """[subjects]"""
    least_variance: float = 0.0
    """A few subjects can agree by chance, so their spread is not believed below this."""
    df: float = np.inf

    @classmethod
    def of(
        cls, values: Array, subjects: NDArray[np.intp], least_variance: float = 0
    ) -> Mean | None:
        """Of the values that are not NaN. None: they are of fewer than two subjects."""
        known, units = ~np.isnan(values), int(subjects.max(initial=0)) + 1
        sizes = np.bincount(subjects[known], minlength=units)
        if np.count_nonzero(sizes) < 2:
            return None
        count, mean = sizes.sum(), float(values[known].mean())
        residuals = np.bincount(subjects[known], values[known] - mean, minlength=units)
        effective = count**2 / np.square(sizes).sum()  # subjects, were they of one size
        influence = residuals / (count * np.sqrt(1 - sizes / count))
        return cls(mean, influence, least_variance, max(1.0, effective - 1))

    @property
    def variance(self) -> float:
        return max(float(np.square(self.influence).sum()), self.least_variance, 1e-18)

    def __sub__(self, other: Mean | float) -> Mean:
        if not isinstance(other, Mean):
            return Mean(self.value - other, self.influence, self.least_variance, self.df)
        value, influence = self.value - other.value, self.influence - other.influence
        if np.any(self.influence * other.influence):  # paired
            least = max(self.least_variance, other.least_variance)
            return Mean(value, influence, least, min(self.df, other.df))
        ours, theirs = self.variance, other.variance
        welch = (ours + theirs) ** 2 / (ours**2 / self.df + theirs**2 / other.df)
        return Mean(value, influence, ours + theirs, welch)

    def widened(self, factor: float) -> Mean:
        """With so many times the variance."""
        influence, least = self.influence * factor**0.5, self.least_variance * factor
        return replace(self, influence=influence, least_variance=least)

    def __neg__(self) -> Mean:
        return Mean(-self.value, -self.influence, self.least_variance, self.df)

    @property
    def z(self) -> float:
        """The normal deviate of the one-sided test that it is above 0."""
        t = self.value / self.variance**0.5
        return float(np.sign(t) * min(MOST_Z, -ndtri(stdtr(self.df, -abs(t)))))

    @property
    def interval(self) -> Interval:
        half = float(stdtrit(self.df, 0.975)) * self.variance**0.5
        return self.value - half, self.value + half


def share_interval(part: Mean, whole: Mean, tail: float) -> Interval:
    """Fieller's, within 0 and 1: the shares s for which part − s·whole could be 0.

    `tail` is the chance that the truth lies beyond each end.
    """
    spread = np.square(part.influence - SHARES[:, None] * whole.influence).sum(1)
    error = np.sqrt(np.maximum(spread, max(part.least_variance, 1e-18)))
    t = (part.value - SHARES * whole.value) / error
    critical, step = stdtrit(min(part.df, whole.df), 1 - tail), SHARES[1]
    low = SHARES[t <= critical].min(initial=1 + step) - step
    high = SHARES[t >= -critical].max(initial=-step) + step
    return round(float(np.clip(low, 0, 1)), 3), round(float(np.clip(high, 0, 1)), 3)


def unlike_chance(nulls: Sequence[Mean]) -> bool:
    return any(abs((null - CHANCE).z) > threshold(BASE_LEVEL) for null in nulls)


def excess(score: Mean, nulls: Sequence[Mean]) -> Mean:
    """Over chance, which adds no noise. If a null is clearly not at chance, over the strongest."""
    return score - (nulls[0] if unlike_chance(nulls) else CHANCE)


def compare(
    score: Mean,
    nulls: Sequence[Mean],
    whole: Mean | None,
    trials: int = 1,
    sides: int = 2,
    floor: Mean | None = None,
    margin: float = MARGIN,
) -> Comparison:
    """A score shows knowledge if it is beyond chance and every null, all on one side.

    So a null that is easier or harder than the facts cannot convict a model that is at chance.
    `whole` is the base's excess, and `trials` the number that this one may be the best of.
    A `floor` has to be beaten too, but is not taken off the share.
    """
    gaps = [score - null for null in (CHANCE, *nulls, floor) if null is not None]
    above = min((gap - margin).z for gap in gaps)
    below = min((-gap - margin).z for gap in gaps) if sides == 2 else -MOST_Z
    z, gain = max(above, below), excess(score, nulls)
    found = Comparison(
        score=score.value, null=score.value - gain.value, p_value=min(1, sides * ndtr(-z)), z=z
    )
    if whole is None:
        return found
    parts = [gain]
    if sides == 2:  # a model that ranks the truth last knows it too
        parts.append(-max(gain, gaps[0], key=lambda gap: gap.value))
    part = max(parts, key=lambda one: one.value)
    found.share = float(np.clip(part.value / whole.value, 0, 1))
    found.share_interval = share_interval(part, whole, 0.025 / trials)
    found.share_at_most = max(share_interval(one, whole, 0.05)[1] for one in parts)
    return found


def threshold(level: float, sides: int = 2) -> float:
    """The z at which a p-value reaches `level`."""
    return float(-ndtri(level / sides))
