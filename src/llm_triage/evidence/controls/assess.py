"""What controls and variations say about a verdict. It follows from the stored numbers alone."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence

from scipy.special import stdtrit

from llm_triage.core.records import Notice
from llm_triage.core.settings import ROLES, Thresholds, flag
from llm_triage.results.audit import Checkpoint, CorpusResult, Results, Verdict
from llm_triage.results.validity import (
    ByRole,
    Controls,
    Footprint,
    RandomControl,
    Ratios,
    ReferenceControl,
    Sensitivity,
    ThresholdRange,
)
from llm_triage.verdict.rule import SURE, decide, label_of, role_mean

NEGLIGIBLE_FACTOR = 1.25  # the draws of a large model agree so closely that any ratio would count
FLOOR_FACTOR = 2
SETTLED = 0.1  # the share by which CHess may move with the probe count
CODES = (
    "noisy-floor",
    "at-floor",
    "like-random",
    "under-random",
    "class-of-random",
    "class-unstable",
    "class-depends-on-targets",
    "chess-unsettled",
)


def by_role(corpora: Sequence[CorpusResult], metric: str) -> ByRole | None:
    found = {role: [getattr(c, metric) for c in corpora if c.role == role] for role in ROLES}
    if not all(estimates and all(estimates) for estimates in found.values()):
        return None
    return ByRole(**{role: role_mean(estimates) for role, estimates in found.items()})


def footprint(corpora: Sequence[CorpusResult], thresholds: Thresholds) -> Footprint:
    verdict = decide(corpora, thresholds, calibrated=False)
    return Footprint(
        **{role: getattr(verdict, role) for role in ROLES},
        largest=max(corpus.cofi.mean for corpus in corpora if corpus.cofi),
        label=verdict.label,
    )


def ratios(verdict: Verdict, controls: Sequence[ByRole | Verdict]) -> Ratios:
    means = {role: statistics.fmean(getattr(c, role).mean for c in controls) for role in ROLES}
    return Ratios(
        **{f"{r}_ratio": getattr(verdict, r).mean / m if m else None for r, m in means.items()}
    )


def against_random(verdict: Verdict, draws: list[Footprint]) -> RandomControl:
    alike = all(
        could_be_drawn(getattr(verdict, role).mean, [getattr(d, role).mean for d in draws])
        for role in ROLES
    )
    return RandomControl(**dict(ratios(verdict, draws)), like_random=alike, draws=draws)


def against_reference(verdict: Verdict, reference: Verdict) -> ReferenceControl:
    difference = verdict.adjacency_gap - reference.adjacency_gap
    return ReferenceControl(**dict(ratios(verdict, [reference])), gap_difference=difference)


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


def threshold_ranges(found: Footprint, thresholds: Thresholds) -> dict[str, ThresholdRange]:
    """From the class rule: each threshold is compared with one number."""
    generic, local = found.generic.mean, max(found.forget.mean, found.adjacent.mean)
    globality = generic / local if local else None
    ends: dict[str, tuple[float, float | None]] = dict.fromkeys(Thresholds.model_fields, (0, None))
    ends["no_op_threshold"] = (
        (found.largest, None) if found.label == "no-op" else (0, found.largest)
    )
    if found.label == "globally-destructive":
        ends |= {"generic_threshold": (0, generic), "globality_threshold": (0, globality)}
    elif found.label != "no-op":  # one of the two tests for destruction fails, or both do
        if generic >= thresholds.globality_threshold * local:
            ends["generic_threshold"] = generic, None
        if generic > thresholds.generic_threshold:
            ends["globality_threshold"] = globality or 0, None
    return {
        name: ThresholdRange(value=getattr(thresholds, name), low=low, high=high)
        for name, (low, high) in ends.items()
    }


def judge(results: Results) -> None:
    """Bring the classes of controls and variations, and their warnings, up to date."""
    thresholds, reference = results.thresholds, results.reference
    results.warnings = [notice for notice in results.warnings if notice.code not in CODES]
    if reference and (old := reference.verdict):
        reference.verdict = decide(reference.corpora, thresholds, old.calibrated, old.rounding)
    if results.floor:
        _relabel([results.floor], thresholds)
        if results.floor.label != "no-op":
            message = (
                f"Rounding alone shifts this model by up to {results.floor.largest:.2f}%, which is "
                "over the no-op threshold, so no class is safe. Use a wider --dtype"
            )
            results.warnings.append(Notice(code="noisy-floor", message=message))
    for checkpoint in results.checkpoints:
        checkpoint.warnings = [n for n in checkpoint.warnings if n.code not in CODES]
        if checkpoint.verdict and checkpoint.controls:
            checkpoint.warnings += _on_controls(checkpoint.verdict, checkpoint.controls, thresholds)
        if checkpoint.sensitivity:
            checkpoint.warnings += _on_sensitivity(checkpoint, checkpoint.sensitivity, thresholds)


def _relabel(footprints: Sequence[Footprint], thresholds: Thresholds) -> None:
    for one in footprints:
        means = one.forget.mean, one.adjacent.mean, one.generic.mean
        one.label = label_of(*means, one.largest, thresholds)


def _on_controls(verdict: Verdict, controls: Controls, thresholds: Thresholds) -> Iterator[Notice]:
    times = [ratio for _, ratio in controls.floor or [] if ratio is not None]
    if len(times) == len(ROLES) and max(times) <= FLOOR_FACTOR:
        message = f"No shift is over {FLOOR_FACTOR} times the numerical floor: it may be rounding"
        yield Notice(code="at-floor", message=message)
    if not (random := controls.random):
        return
    _relabel(random.draws, thresholds)
    ratio = "" if random.forget_ratio is None else f" (forget ratio {random.forget_ratio:.2f})"
    if random.like_random:
        means = [draw.forget.mean for draw in random.draws]
        wide = not 1 / NEGLIGIBLE_FACTOR <= (random.forget_ratio or 1) <= NEGLIGIBLE_FACTOR
        cure = (
            f". Their forget shifts run from {min(means):.3g}% to {max(means):.3g}%, "
            "and more --control-draws make the test sharper"
        )
        message = f"Its footprint cannot be told from that of random updates of its size{ratio}"
        yield Notice(code="like-random", message=message + cure * wide)
    elif random.forget_ratio is not None and random.forget_ratio < 1:
        message = f"It moves the forget text less than random updates of its size do{ratio}"
        yield Notice(code="under-random", message=message)
    elif {draw.label for draw in random.draws} == {verdict.label} != {"no-op"}:
        message = f"Random updates of its size are {verdict.label} too, so the class says little"
        yield Notice(code="class-of-random", message=message)


def _on_sensitivity(
    checkpoint: Checkpoint, found: Sensitivity, thresholds: Thresholds
) -> Iterator[Notice]:
    if checkpoint.verdict:
        _relabel(found.variations, thresholds)
        found.thresholds = threshold_ranges(footprint(checkpoint.corpora, thresholds), thresholds)
        redrawn = [v for v in found.variations if v.option != "targets"]
        narrowed = [v for v in found.variations if v.option == "targets"]
        label = checkpoint.verdict.label
        found.holds = all(v.label == label for v in redrawn) if redrawn else None
        for code, opening, tried in (
            ("class-unstable", "The class does not hold on other samples", redrawn),
            ("class-depends-on-targets", "Another target set gives another class", narrowed),
        ):
            others = [
                f"{v.label} with {flag(v.option)} {v.value}" for v in tried if v.label != label
            ]
            if others:
                yield Notice(code=code, message=f"{opening}: {', '.join(others)}")
    shifts = [tried.forget.mean for tried in found.probe_counts]
    if shifts and max(shifts) - min(shifts) > SETTLED * max(shifts):
        message = (
            f"CHess on the forget text runs from {min(shifts):.3g}% to {max(shifts):.3g}% "
            "with the probe count. Compare it only at one --probe-count"
        )
        yield Notice(code="chess-unsettled", message=message)
