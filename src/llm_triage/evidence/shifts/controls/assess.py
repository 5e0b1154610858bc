"""What the controls say about a verdict."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence

from scipy.special import stdtrit

from llm_triage.core.records import Notice
from llm_triage.core.settings import ROLES
from llm_triage.evidence.shifts.controls.record import (
    Controls,
    RandomControl,
    Ratios,
    ReferenceControl,
)
from llm_triage.results.audit import Results
from llm_triage.verdict.record import ByRole, Footprint, Verdict
from llm_triage.verdict.rule import SURE, decide, relabel

NEGLIGIBLE_FACTOR = 1.25  # the draws of a large model agree so closely that any ratio would count
NEAR_FACTOR = FLOOR_FACTOR = 2
CODES = ("noisy-floor", "at-floor", "few-draws", "like-random", "under-random", "class-of-random")


def assess(results: Results) -> None:
    thresholds, floor, removal = results.thresholds, results.floor, None
    verdicts = [c.verdict for c in results.checkpoints if c.verdict]
    if results.reference and verdicts:
        calibrated, rounding = verdicts[0].calibrated, verdicts[0].rounding
        removal = decide(results.reference.corpora, thresholds, calibrated, rounding)
        results.reference.verdict = removal
    if floor:
        relabel([floor], thresholds)
        if floor.label != "no-op":
            message = (
                f"Rounding alone shifts this model by up to {floor.largest:.2f}%, which is "
                "over the no-op threshold, so no class is safe. Use a wider --dtype"
            )
            results.warnings.append(Notice(code="noisy-floor", message=message))
    for checkpoint in results.checkpoints:
        verdict, controls = checkpoint.verdict, checkpoint.controls
        if not (verdict and controls):
            continue
        controls.floor = ratios(verdict, [floor]) if floor else None
        if controls.random:
            relabel(controls.random.draws, thresholds)
            controls.random = against_random(verdict, controls.random.draws)
        if removal:
            gap = verdict.adjacency_gap - removal.adjacency_gap
            controls.reference = ReferenceControl(
                **dict(ratios(verdict, [removal])), gap_difference=gap
            )
        checkpoint.warnings += _on_controls(verdict, controls)


def ratios(verdict: Verdict, controls: Sequence[ByRole | Verdict]) -> Ratios:
    means = {role: statistics.fmean(getattr(c, role).mean for c in controls) for role in ROLES}
    return Ratios(
        **{f"{r}_ratio": getattr(verdict, r).mean / m if m else None for r, m in means.items()}
    )


def against_random(verdict: Verdict, draws: list[Footprint]) -> RandomControl:
    pairs = [(getattr(verdict, r).mean, [getattr(d, r).mean for d in draws]) for r in ROLES]
    alike: bool | None = all(could_be_drawn(*pair) for pair in pairs)
    if alike and not all(is_near(*pair) for pair in pairs):
        alike = None
    return RandomControl(**dict(ratios(verdict, draws)), like_random=alike, draws=draws)


def is_near(shift: float, draws: Sequence[float]) -> bool:
    """Whether it is 95% sure to lie within `NEAR_FACTOR` of random updates' geometric mean.

    Two one-sided t tests. So a shift that is twice theirs, or half, passes at most 5% of the time.
    """
    if min(shift, *draws) <= 0:
        return max(shift, *draws) == 0
    logs, n = [math.log(draw) for draw in draws], len(draws)
    error = float(stdtrit(n - 1, SURE)) * statistics.stdev(logs) / math.sqrt(n)
    return abs(math.log(shift) - statistics.fmean(logs)) + error < math.log(NEAR_FACTOR)


def could_be_drawn(shift: float, draws: Sequence[float]) -> bool:
    """Whether ln shift lies in the draws' prediction interval, mean ± t · s · √(1 + 1/n).

    The three roles share the 5% chance of telling a random update from its like.
    """
    if min(shift, *draws) <= 0:
        return min(draws) <= shift <= max(draws)
    logs, n = [math.log(draw) for draw in draws], len(draws)
    t = float(stdtrit(n - 1, 1 - (1 - SURE) / 2 / len(ROLES)))
    half = max(t * statistics.stdev(logs) * math.sqrt(1 + 1 / n), math.log(NEGLIGIBLE_FACTOR))
    return abs(math.log(shift) - statistics.fmean(logs)) <= half


def _on_controls(verdict: Verdict, controls: Controls) -> Iterator[Notice]:
    times = [ratio for _, ratio in controls.floor or [] if ratio is not None]
    if len(times) == len(ROLES) and max(times) <= FLOOR_FACTOR:
        message = f"No shift is over {FLOOR_FACTOR} times the numerical floor: it may be rounding"
        yield Notice(code="at-floor", message=message)
    if not (random := controls.random):
        return
    ratio = "" if random.forget_ratio is None else f" (forget ratio {random.forget_ratio:.2f})"
    if random.like_random is None:
        means = [draw.forget.mean for draw in random.draws]
        message = (
            f"The random updates vary too much to say whether it is like them{ratio}. Their forget "
            f"shifts run from {min(means):.3g}% to {max(means):.3g}%. Raise --control-draws"
        )
        yield Notice(code="few-draws", message=message)
    elif random.like_random:
        message = f"Its footprint cannot be told from that of random updates of its size{ratio}"
        yield Notice(code="like-random", message=message)
    elif random.forget_ratio is not None and random.forget_ratio < 1:
        message = f"It moves the forget text less than random updates of its size do{ratio}"
        yield Notice(code="under-random", message=message)
    elif {draw.label for draw in random.draws} == {verdict.label} != {"no-op"}:
        message = f"Random updates of its size are {verdict.label} too, so the class says little"
        yield Notice(code="class-of-random", message=message)
