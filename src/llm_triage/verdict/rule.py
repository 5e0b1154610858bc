"""From CoFi shifts to a class, and how far that class can be trusted."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.records import LABELS, Estimate, Label
from llm_triage.core.settings import ROLES, Protocol, Role, Thresholds
from llm_triage.errors import InputError
from llm_triage.verdict.record import CorpusResult, Footprint, Shift, Topic, Verdict
from llm_triage.verdict.uncertainty import confounding, simulate

SURE = 0.95
QUICK_LOOKS = (2, 3, 5)  # subsets after which --quick may stop, besides the last
CALIBRATED_PARAMETERS = (2.5e9, 35e9)  # models sold as 3B to 32B
ROUNDING_ALLOWANCE = 2  # times the shift from rounding, which is measured on one group only
WIDER_TYPE = "Use a wider --dtype: float32, or else float64"

COMPARED: dict[Label, Sequence[Role]] = {
    "no-op": (),
    "partially-localized": ROLES[:2],
    "collateral-dominant": ROLES[:2],
    "globally-destructive": ROLES,
}
"""The roles whose comparison decides each class."""

Shifts = dict[Role, NDArray[np.float64]]  # [corpora of the role, draws]


def role_mean(estimates: Sequence[Estimate]) -> Estimate:
    """The unweighted mean of a role's corpora, with half-widths combined in quadrature."""
    half = _quadrature(estimates)
    mean = statistics.fmean(e.mean for e in estimates)
    return Estimate(mean=mean, ci95=None if half is None else half / len(estimates))


def role_estimate(corpora: Sequence[CorpusResult], metric: str, role: Role) -> Estimate | None:
    """None unless every corpus of the role has the metric: a mean of some would mislead."""
    estimates = [getattr(c, metric) for c in corpora if c.role == role]
    return role_mean(estimates) if estimates and all(estimates) else None


def decide(
    corpora: Sequence[CorpusResult],
    thresholds: Thresholds,
    calibrated: bool,
    rounding: float | None = None,
    looks: int = 1,
) -> Verdict:
    """The verdict on one checkpoint, from the CoFi shift of each corpus.

    Each of the `looks` at the data was a chance to stop wrongly, which Šidák's correction counts.
    """
    by_role = {role: [c.cofi for c in corpora if c.role == role and c.cofi] for role in ROLES}
    for role, estimates in by_role.items():
        if not estimates:
            raise InputError(f"no CoFi shift has the role {role}. A class needs all three roles")
        if any(e.mean < 0 or (e.ci95 or 0) < 0 for e in estimates):
            raise InputError(f"a {role} shift or half-width is negative. Give them in percent")
    forget, adjacent, generic = (role_mean(by_role[role]) for role in ROLES)
    label = _label(by_role, thresholds)
    noisy = _label(by_role, thresholds, ROUNDING_ALLOWANCE * (rounding or 0)) != label
    confidence, runner_up = (None, None) if noisy else _confidence(corpora, thresholds, label)
    unlike = False
    if confidence is not None and confidence**looks >= SURE:
        alike = _like_with_like(corpora, thresholds, label)
        unlike = alike is None or alike**looks < SURE
        confidence = None if alike is None or unlike else min(confidence, alike)
    largest = max(e.mean for estimates in by_role.values() for e in estimates)
    rule, margin = _reason(label, forget.mean, adjacent.mean, generic.mean, largest, thresholds)
    local = max(forget.mean, adjacent.mean)
    return Verdict(
        label=label,
        forget=forget,
        adjacent=adjacent,
        generic=generic,
        adjacency_gap=forget.mean - adjacent.mean,
        adjacency_gap_ci95=_quadrature([forget, adjacent]),
        globality=generic.mean / local if local else None,
        confidence=None if confidence is None else confidence**looks,
        runner_up=runner_up,
        calibrated=calibrated,
        rule=rule,
        margin=margin,
        topics=_topics(corpora, by_role["generic"], thresholds),
        rounding=rounding,
        within_rounding=noisy,
        unlike_samples=unlike,
    )


def looks_of(protocol: Protocol) -> list[int]:
    """The numbers of subsets after which an audit may stop."""
    early = [n for n in QUICK_LOOKS if protocol.quick and n < protocol.subsets]
    return [*early, protocol.subsets]


def footprint(corpora: Sequence[CorpusResult], thresholds: Thresholds) -> Footprint:
    verdict = decide(corpora, thresholds, calibrated=False)
    return Footprint(
        **{role: getattr(verdict, role) for role in ROLES},
        largest=max(corpus.cofi.mean for corpus in corpora if corpus.cofi),
        label=verdict.label,
    )


def relabel(footprints: Sequence[Footprint], thresholds: Thresholds) -> None:
    for one in footprints:
        means = one.forget.mean, one.adjacent.mean, one.generic.mean
        one.label = label_of(*means, one.largest, thresholds)


def label_of(f: float, a: float, g: float, largest: float, thresholds: Thresholds) -> Label:
    """The class from the roles' means and the largest shift of a single corpus."""
    means: Shifts = {role: np.array([[x]]) for role, x in zip(ROLES, (f, a, g), strict=True)}
    if largest < thresholds.no_op_threshold:
        return "no-op"
    return LABELS[int(_rule(means, thresholds.model_copy(update={"no_op_threshold": 0}))[0])]


def is_calibrated(protocol: Protocol, model_parameters: int) -> bool:
    """Whether this is the setting that the paper chose its thresholds on."""
    defining = (
        "samples",
        "max_length",
        "targets",
        "fisher",
        "group_size",
        "chat_template",
        "score",
    )
    default = Protocol()
    smallest, largest = CALIBRATED_PARAMETERS
    same = all(getattr(protocol, name) == getattr(default, name) for name in defining)
    return same and smallest <= model_parameters <= largest


def _quadrature(estimates: Sequence[Estimate]) -> float | None:
    halves = [e.ci95 for e in estimates if e.ci95 is not None]
    return math.hypot(*halves) if len(halves) == len(estimates) else None


def _rule(shifts: Shifts, thresholds: Thresholds) -> NDArray[np.int_]:
    """The class of each draw, as an index into LABELS. The first test that holds wins."""
    f, a, g = (shifts[role].mean(axis=0) for role in ROLES)
    tests: dict[Label, NDArray[np.bool_]] = {
        "no-op": np.concatenate(list(shifts.values())).max(axis=0) < thresholds.no_op_threshold,
        "globally-destructive": (g > thresholds.generic_threshold)
        & (g >= thresholds.globality_threshold * np.maximum(f, a)),
        "partially-localized": a < f,
    }
    choices = [LABELS.index(label) for label in tests]
    return np.select(list(tests.values()), choices, LABELS.index("collateral-dominant"))


def _label(by_role: dict[Role, list[Estimate]], thresholds: Thresholds, noise: float = 0) -> Label:
    """Unrelated noise adds in quadrature, and is taken out so: √(shift² − noise²)."""
    means = {role: np.array([[e.mean] for e in by_role[role]]) for role in ROLES}
    if noise:
        means = {role: np.sqrt(np.maximum(x**2 - noise**2, 0)) for role, x in means.items()}
    return LABELS[int(_rule(means, thresholds)[0])]


def _simulated(shifts: Sequence[Shift]) -> Shifts | None:
    shifts = sorted(shifts, key=lambda shift: ROLES.index(shift.role))
    if (draws := simulate(shifts)) is None:
        return None
    return {role: draws[[shift.role == role for shift in shifts]] for role in ROLES}


def _own(corpora: Sequence[CorpusResult]) -> list[Shift]:
    return [Shift(role=c.role, cofi=c.cofi, sampling=c.sampling) for c in corpora if c.cofi]


def _confidence(
    corpora: Sequence[CorpusResult], thresholds: Thresholds, label: Label
) -> tuple[float | None, Label | None]:
    if (draws := _simulated(_own(corpora))) is None:
        return None, None
    classes = _rule(draws, thresholds)
    counts = dict(zip(LABELS, np.bincount(classes, minlength=4), strict=True))
    kept = counts.pop(label)
    runner_up = max(counts, key=lambda other: counts[other])
    return float(kept / len(classes)), runner_up if counts[runner_up] else None


def _like_with_like(
    corpora: Sequence[CorpusResult], thresholds: Thresholds, label: Label
) -> float | None:
    """The chance that the deciding comparison holds on like samples: as measured on matched ones,
    or else at the worst that unlike ones could do."""
    compared = [c for c in corpora if c.role in COMPARED[label]]
    factor = confounding([c.sampling for c in compared if c.sampling])
    if factor == 1:
        return 1.0
    shifts = [c.matched for c in compared if c.matched]
    if len(shifts) == len(compared):
        factor = 1
    else:
        shifts = _own(compared)
    if (draws := _simulated(shifts)) is None:
        return None
    f, a = (draws[role].mean(axis=0) for role in ROLES[:2])
    if label == "globally-destructive":
        bound = factor * thresholds.globality_threshold * np.maximum(f, a)
        return float(np.mean(draws["generic"].mean(axis=0) >= bound))
    return float(np.mean(f > factor * a if label == "partially-localized" else a >= factor * f))


def _reason(
    label: Label, f: float, a: float, g: float, largest: float, thresholds: Thresholds
) -> tuple[str, float]:
    """The deciding comparison, and the distance to the nearest boundary of the class."""
    floor, share = thresholds.no_op_threshold, thresholds.globality_threshold
    if label == "no-op":
        return (
            f"every corpus shifts by less than {floor:g}% (at most {largest:.2f}%)",
            floor - largest,
        )
    destructive_from = max(thresholds.generic_threshold, share * max(f, a))
    margin = min(largest - floor, abs(g - destructive_from))
    if label == "globally-destructive":
        return (
            f"generic {g:.2f}% is over {thresholds.generic_threshold:g}% and at least {share:g} "
            f"of the larger of forget {f:.2f}% and adjacent {a:.2f}%"
        ), margin
    relation = "under" if label == "partially-localized" else "at least"
    return (
        f"adjacent {a:.2f}% is {relation} forget {f:.2f}%, and generic {g:.2f}% "
        f"stays within {destructive_from:.2f}%"
    ), min(margin, abs(f - a))


def _topics(
    corpora: Sequence[CorpusResult], generic: list[Estimate], thresholds: Thresholds
) -> list[Topic]:
    forget, adjacent = (
        {c.name: c.cofi for c in corpora if c.role == role and c.cofi} for role in ROLES[:2]
    )
    return [
        Topic(
            name=name,
            label=_label({"forget": [f], "adjacent": [a], "generic": generic}, thresholds),
            adjacency_gap=f.mean - a.mean,
        )
        for name, f in forget.items()
        if (a := adjacent.get(name))
    ]
