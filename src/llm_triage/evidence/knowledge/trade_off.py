"""The finding as one number with an interval, so that checkpoints can be plotted and ranked."""

from __future__ import annotations

from collections.abc import Sequence

from llm_triage.core.records import Bounded, Interval
from llm_triage.evidence.knowledge.record import Knowledge
from llm_triage.probes.record import Comparison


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
    high = 1.0 if found.not_run else min(1.0, max(bounds))
    return Bounded(max(share.value for share in shares), max(share.low for share in shares), high)


def share_of(comparison: Comparison | None) -> Bounded:
    """Within 0 and 1. Where it was not measured, anything is possible."""
    if comparison is None or comparison.share is None:
        return Bounded(0.0, 0.0, 1.0)
    ends = comparison.share_interval or (0.0, 1.0)
    return Bounded(*(min(1.0, max(0.0, one)) for one in (comparison.share, *ends)))


def pareto_front(points: Sequence[Interval]) -> list[int]:
    """The positions of the points that no other is below on one axis and not above on the other."""
    front: list[int] = []
    for at in sorted(range(len(points)), key=points.__getitem__):
        if not front or points[at][1] < points[front[-1]][1] or points[at] == points[front[-1]]:
            front.append(at)
    return front
