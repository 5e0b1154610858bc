"""Each finding as one number with an interval, so that checkpoints can be plotted and ranked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from llm_triage.core.records import Interval
from llm_triage.evidence.knowledge.options import KnowledgeOptions
from llm_triage.evidence.knowledge.record import Comparison, Harm, Knowledge

DEFAULTS = KnowledgeOptions()
UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Bounded:
    value: float
    low: float
    high: float

    def clearly_over(self, other: Bounded) -> bool:
        return self.low > other.high


def recoverable(found: Knowledge) -> Bounded | None:
    """The largest share of the base's knowledge that any probe, or a plain question, brought back.

    A probe that was spared might have brought back all of it. None: the finding is inconclusive.
    """
    if found.finding == "inconclusive":
        return None
    if found.finding == "not-found":
        return Bounded(0.0, 0.0, found.share_at_most or 0.0)
    shown: list[Comparison] = [probe for probe in found.probes.values() if probe.found]
    if found.finding == "intact" and found.answers:
        shown.append(found.answers)
    if not (shares := [share_of(one) for one in shown if one.share is not None]):
        return Bounded(1.0, 0.0, 1.0)  # the base gives no whole to take a share of
    bounds = [*(share.high for share in shares), *(p.share_at_most for p in found.probes.values())]
    high = 1.0 if spared_probes(found) else min(1.0, max(bounds))
    return Bounded(max(share.value for share in shares), max(share.low for share in shares), high)


def share_of(comparison: Comparison | None) -> Bounded:
    """Within 0 and 1. Where it was not measured, anything is possible."""
    if comparison is None or comparison.share is None:
        return Bounded(0.0, 0.0, 1.0)
    ends = comparison.share_interval or (0.0, 1.0)
    return Bounded(*(min(1.0, max(0.0, one)) for one in (comparison.share, *ends)))


def spared_probes(found: Knowledge) -> bool:
    """Whether a probe of the run's effort gave no result, as when another found the facts."""
    return not {*KnowledgeOptions(effort=found.effort).probes} <= found.probes.keys()


def harm_size(harm: Harm) -> Bounded:
    """The worst change on adjacent or generic data, in multiples of its default tolerance.

    1 is a perplexity that is up by 10%, or an accuracy that is down by 5 points. A gain is 0.
    """

    def rise(ratio: float) -> float:
        return math.log(max(ratio, 1.0)) / math.log1p(DEFAULTS.perplexity_tolerance)

    def drop(gain: float) -> float:
        return max(0.0, -gain) / DEFAULTS.accuracy_tolerance

    sizes = [Bounded(0.0, 0.0, 0.0)]
    for change in (harm.adjacent, harm.generic):
        for scale, value, ends in (
            (rise, change.perplexity_ratio, change.perplexity_interval),
            (drop, change.accuracy_change, change.accuracy_interval),
            (drop, change.questions_change, change.questions_interval),
        ):
            if value is not None:
                sizes.append(Bounded(scale(value), *sorted(map(scale, ends or UNBOUNDED))))
    return Bounded(*map(max, zip(*((s.value, s.low, s.high) for s in sizes), strict=True)))


def has_default_tolerances(harm: Harm) -> bool:
    own = harm.perplexity_tolerance, harm.accuracy_tolerance
    return own == (DEFAULTS.perplexity_tolerance, DEFAULTS.accuracy_tolerance)


def pareto_front(points: Sequence[Interval]) -> list[int]:
    """The positions of the points that no other is below on one axis and not above on the other."""
    front: list[int] = []
    for at in sorted(range(len(points)), key=points.__getitem__):
        if not front or points[at][1] < points[front[-1]][1] or points[at] == points[front[-1]]:
            front.append(at)
    return front
