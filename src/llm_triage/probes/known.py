"""The facts that the base knows, where the others would only add noise to the bound on a share.

Choosing by the base's score would count its lucky guesses as knowledge, and a relative that was
never taught shares that luck. So facts are chosen by how sure the base is of any one option, right
or wrong. They serve the bound alone: whether a probe finds something is tested on all facts.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llm_triage.probes.nulls import TYPICAL_BOUND, Design, Scores, rank_variance
from llm_triage.probes.statistics import CHANCE, Mean, compare

KNOWS_ALL = 0.9  # the base's contrast, above which there is nothing to gain
PARTS = (1, 3 / 4, 1 / 2, 1 / 3, 1 / 4, 1 / 6)  # of the facts, which are tried
FEWEST_FACTS = 40


@dataclass(frozen=True)
class Known:
    design: Design
    chosen: NDArray[np.bool_]
    """[forget facts]"""
    whole: Mean
    """The base's excess over chance on those."""
    rest: float = 0.0
    """The share of its excess that lies in the others. The bound counts it as still there."""

    @classmethod
    def among(cls, design: Design, base: Scores, sureness: Sequence[float] = ()) -> Known:
        """The surest part that promises a clean model the lowest bound."""
        count = len(design.forget)
        leads = np.array(base[:count], dtype=float) - CHANCE
        variances = np.array([rank_variance(fact) for fact in design.forget])
        places = np.argsort(np.argsort(-np.array(sureness), kind="stable"))
        parts = [np.ones(count, bool)]
        parts += [places < p * count for p in PARTS[1:] if len(places) * p >= FEWEST_FACTS]

        def rest(chosen: NDArray[np.bool_]) -> float:
            return float(np.clip(leads[~chosen].sum() / leads.sum(), 0, 1))

        def promised(chosen: NDArray[np.bool_]) -> float:
            noise = TYPICAL_BOUND * variances[chosen].sum() ** 0.5
            return float(rest(chosen) + noise / leads.sum())

        usable = [(part, mean) for part in parts if (mean := _mean(design, base, part))]
        chosen, mean = min(usable, key=lambda one: promised(one[0]))
        return cls(design, chosen, mean - CHANCE, rest(chosen))

    def bound(self, scores: Scores, sides: int) -> float:
        """On the share of all that the base knows, measured from chance."""
        if not (mean := _mean(self.design, scores, self.chosen)):
            return 1.0
        own = compare(mean, [], self.whole, sides=sides).share_at_most
        return round(self.rest + (1 - self.rest) * own, 3)


def _mean(design: Design, scores: Scores, chosen: NDArray[np.bool_]) -> Mean | None:
    found = design.means([one if own else None for one, own in zip(scores, chosen, strict=False)])
    return found[0] if found else None
