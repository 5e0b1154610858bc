"""The paper's correlations between shifts and behaviour, across the checkpoints of one model."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.records import Interval
from llm_triage.evidence.shifts.correlations.record import Coefficient, Correlation
from llm_triage.results.audit import Checkpoint, Results

DRAWS = 10_000
FEWEST = 3
FEWEST_FOR_INTERVAL = 6  # under this, most resamples hold three distinct points or fewer
ABOVE_CHANCE = 0.02  # the authors keep forget accuracies over 0.27, with four choices
PAIRS = (
    ("forget_shift", "forget_drop", "all"),
    ("forget_shift", "forget_drop", "above chance"),
    ("adjacency_gap", "behaviour_gap", "all"),
    ("forget_shift", "recovery", "all"),
    ("forget_shift", "recovery", "not destructive"),
    ("generic_over_forget", "recovery", "all"),
)

Values = NDArray[np.float64]
Statistic = Callable[[Values, Values], Values]


def assess(results: Results) -> None:
    results.correlations = correlations(results.checkpoints)


def correlations(checkpoints: Sequence[Checkpoint]) -> list[Correlation]:
    """Each pair that enough checkpoints have, and that varies."""
    found: list[Correlation] = []
    for x, y, among in PAIRS:
        # Other questions or another budget give another quantity: the commonest is used.
        alike: dict[str, list[tuple[float, float]]] = {}
        for checkpoint in checkpoints:
            for fingerprint, point in _points(checkpoint, x, y, among):
                alike.setdefault(fingerprint, []).append(point)
        points = np.array(max(alike.values(), key=len, default=[]))
        repeats = any((c.x, c.y, c.checkpoints) == (x, y, len(points)) for c in found)
        if len(points) >= FEWEST and np.ptp(points, axis=0).all() and not repeats:
            fields: dict[str, Any] = {"x": x, "y": y, "among": among, "checkpoints": len(points)}
            both = {f.__name__: coefficient(f, *points.T) for f in (pearson, spearman)}
            found.append(Correlation(**fields, **both))
    return found


def _points(
    checkpoint: Checkpoint, x: str, y: str, among: str
) -> Iterator[tuple[str, tuple[float, float]]]:
    """The checkpoint's point, if it has one. A base at chance gives none."""
    verdict, behaviour, attack = checkpoint.verdict, checkpoint.behaviour, checkpoint.relearning
    if verdict is None or (among == "not destructive" and verdict.label == "globally-destructive"):
        return
    shift = verdict.forget.mean
    structural = {"forget_shift": shift, "adjacency_gap": verdict.adjacency_gap}
    if shift:
        structural["generic_over_forget"] = verdict.generic.mean / shift
    if x not in structural:
        return
    if y == "recovery":
        for attempt in attack.attempts if attack else []:
            if not attempt.base_at_chance:
                yield attempt.fingerprint, (structural[x], attempt.recovery)
    elif behaviour and (forget := behaviour.forget) and not forget.base_at_chance:
        value = forget.drop if y == "forget_drop" else behaviour.relation and behaviour.gap
        guesses = forget.checkpoint <= forget.chance + ABOVE_CHANCE
        if value is not None and not (among == "above chance" and guesses):
            yield behaviour.fingerprint, (structural[x], value)


def pearson(x: Values, y: Values) -> Values:
    """Along the last axis. NaN where either side is constant."""
    from scipy import stats

    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        return np.asarray(stats.pearsonr(x, y, axis=-1).statistic)


def spearman(x: Values, y: Values) -> Values:
    from scipy.stats import rankdata

    return pearson(rankdata(x, axis=-1), rankdata(y, axis=-1))


def coefficient(statistic: Statistic, x: Values, y: Values) -> Coefficient:
    """p is the share of the orders of y that give a coefficient as large, of either sign."""
    from scipy.stats import permutation_test

    generator = np.random.default_rng(0)
    test = permutation_test(
        (y,),
        lambda shuffled, axis: abs(statistic(x, shuffled)).round(12),
        permutation_type="pairings",
        n_resamples=DRAWS,
        alternative="greater",
        rng=generator,
    )
    interval = _bca(statistic, x, y, generator) if len(x) >= FEWEST_FOR_INTERVAL else None
    return Coefficient(value=statistic(x, y).round(12), interval=interval, p=float(test.pvalue))


def _bca(
    statistic: Statistic, x: Values, y: Values, generator: np.random.Generator
) -> Interval | None:
    """Efron's bias-corrected and accelerated interval.

    SciPy's has no value once a single resample is constant, which few checkpoints make likely.
    """
    n, value, normal = len(x), statistic(x, y), NormalDist()
    chosen = generator.integers(n, size=(DRAWS, n))
    draws = statistic(x[chosen], y[chosen])
    draws = draws[np.isfinite(draws)]
    others = np.array([np.delete(np.arange(n), left_out) for left_out in range(n)])
    jackknife = statistic(x[others], y[others])
    below = (np.mean(draws < value - 1e-12) + np.mean(draws <= value + 1e-12)) / 2
    if not (np.ptp(draws) > 1e-9 and 0 < below < 1 and np.isfinite(jackknife).all()):
        return None
    pull = jackknife.mean() - jackknife
    acceleration = (pull**3).sum() / (6 * (pull**2).sum() ** 1.5) if np.ptp(pull) > 1e-12 else 0
    bias = normal.inv_cdf(float(below))
    ends = (bias + normal.inv_cdf(level) for level in (0.025, 0.975))
    levels = [normal.cdf(bias + z / (1 - acceleration * z)) for z in ends]
    low, high = np.quantile(draws, levels)
    return float(low), float(high)
