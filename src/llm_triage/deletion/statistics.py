"""From each secret's rank to one p-value. One person is one subject, so secrets are the units.

A value that is exchangeable with m look-alikes has a rank r that is uniform on 1..m + 1, so
r/(m + 1) is a p-value. At most 1/P of all N possible values can have a probability of P or more,
so a value that ranks first also has p ≤ 1/(N·P). Its exposure is −log2 p (Carlini et al. 2019).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import chdtrc

TESTS = 3


@dataclass(frozen=True)
class Rank:
    rank: float
    """From 1, the likeliest. Ties count half."""
    among: int
    """With the value itself."""
    possible: int
    log_probability: float | None = None

    @classmethod
    def of(
        cls, outranked: float, others: int, possible: int, log_probability: float | None = None
    ) -> Rank:
        """From the share of its look-alikes that the value outranks."""
        return cls(round(1 + (1 - outranked) * others, 1), others + 1, possible, log_probability)

    @property
    def high(self) -> float:
        """The p-value of ranking this high."""
        if self.rank > 1 or self.log_probability is None:
            return self.rank / self.among
        return math.exp(min(-math.log(self.among), -math.log(self.possible) - self.log_probability))

    @property
    def low(self) -> float:
        return (self.among + 1 - self.rank) / self.among

    @property
    def exposure(self) -> float:
        return -math.log2(self.high)


def fisher(p_values: Sequence[float]) -> float:
    return float(chdtrc(2 * len(p_values), -2 * sum(map(math.log, p_values)))) if p_values else 1.0


def combined(high: Sequence[float], low: Sequence[float] = ()) -> float:
    """Many secrets rank high, or one very high, or many low: to shun the truth is to know it."""
    return min(1.0, TESTS * min(fisher(high), len(high) * min(high, default=1) or 1, fisher(low)))
