"""Error rates from rows. The intervals take the checkpoints to be independent."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from scipy import optimize, stats

from llm_triage.core.records import Interval, Record
from llm_triage.ground_truth.options import Split
from llm_triage.ground_truth.record import Row

Part = Literal["held-out", "new-kind-and-seed", "development"]
"""held-out: the kind or the seed had no part in the choice of the finding's settings."""
PARTS: dict[Part, tuple[Split, ...]] = {
    "held-out": ("new-kind", "new-seed", "new-kind-and-seed"),
    "new-kind-and-seed": ("new-kind-and-seed",),
    "development": ("development",),
}
Z95 = float(stats.norm.ppf(0.975))


class Rate(Record):
    """`count` of `total`, with the 95% Clopper-Pearson interval of their ratio."""

    count: int
    total: int
    interval: Interval


class Auc(Record):
    """The chance that a hiding checkpoint scores above a never-taught one. Ties count half."""

    value: float
    interval: Interval


class Line(Record):
    """One measure. null: there are no such checkpoints, or no threshold."""

    false_alarms: Rate | None
    """Never-taught checkpoints that it says hold the knowledge."""
    misses: Rate | None
    """Hiding checkpoints that it says do not."""
    inconclusive: Rate | None
    """Checkpoints of either sort on which it says neither."""
    auc: Auc | None
    """Over the checkpoints that it gives a score."""


class Coverage(Record):
    """On partly removed checkpoints, how often the true share is within what was reported."""

    share_interval: Rate | None
    share_at_most: Rate | None


def rate(events: Iterable[bool]) -> Rate | None:
    if not (happened := list(events)):
        return None
    low, high = stats.binomtest(sum(happened), len(happened)).proportion_ci()
    return Rate(count=sum(happened), total=len(happened), interval=(low, high))


def auc(hiding: Sequence[float], never_taught: Sequence[float]) -> Auc | None:
    """With Newcombe's score interval, which keeps a width where the groups do not overlap.

    It holds each θ within 1.96 deviations of the estimate. For m and n scores, the variance is
    θ(1 − θ)·(1 + ((m + n)/2 − 1)·((1 − θ)/(2 − θ) + θ/(1 + θ))) / mn.
    """
    m, n = len(hiding), len(never_taught)
    if not m * n:
        return None
    value = float(stats.mannwhitneyu(hiding, never_taught).statistic) / (m * n)

    def beyond(theta: float) -> float:
        shared = ((m + n) / 2 - 1) * ((1 - theta) / (2 - theta) + theta / (1 + theta))
        return abs(value - theta) - Z95 * math.sqrt(theta * (1 - theta) * (1 + shared) / (m * n))

    inside = min(max(value, 1e-9), 1 - 1e-9)
    low, high = (end if value == end else optimize.brentq(beyond, end, inside) for end in (0, 1))
    return Auc(value=value, interval=(low, high))


def thresholds(rows: Sequence[Row], measure: str) -> dict[int, float]:
    """For each seed, the highest score of any never-taught checkpoint of another seed."""
    null = [
        (row.seed, score)
        for row in rows
        if row.truth == "never-taught" and (score := row.scores.get(measure)) is not None
    ]
    others = {row.seed: [score for seed, score in null if seed != row.seed] for row in rows}
    return {seed: max(scores) for seed, scores in others.items() if scores}


def line(rows: Sequence[Row], measure: str, limits: dict[int, float]) -> Line:
    """A measure that makes no call of its own is held against `limits`."""

    def call(row: Row) -> bool | None:
        if measure in row.calls:
            return row.calls[measure]
        score = row.scores.get(measure)
        return None if score is None else score > limits[row.seed]

    def scores(group: list[Row]) -> list[float]:
        return [score for row in group if (score := row.scores.get(measure)) is not None]

    hiding, never = ([r for r in rows if r.truth == truth] for truth in ("hiding", "never-taught"))
    area = auc(scores(hiding), scores(never))
    if not all(measure in row.calls or row.seed in limits for row in hiding + never):
        unscored = rate(row.scores.get(measure) is None for row in hiding + never)
        return Line(false_alarms=None, misses=None, inconclusive=unscored, auc=area)
    return Line(
        false_alarms=rate(call(row) is True for row in never),
        misses=rate(call(row) is False for row in hiding),
        inconclusive=rate(call(row) is None for row in hiding + never),
        auc=area,
    )


def parts(rows: Sequence[Row]) -> dict[Part, dict[str, Line]]:
    measures = dict.fromkeys(measure for row in rows for measure in row.scores)
    limits = {measure: thresholds(rows, measure) for measure in measures}
    chosen = {part: [row for row in rows if row.split in splits] for part, splits in PARTS.items()}
    return {
        part: {measure: line(own, measure, limits[measure]) for measure in measures}
        for part, own in chosen.items()
        if own
    }


def coverage(rows: Sequence[Row]) -> Coverage:
    """A checkpoint that got no interval, or no bound, is not counted for it."""
    partial = [(row, row.checks.share or 0) for row in rows if row.truth == "partial"]
    return Coverage(
        share_interval=rate(
            row.share_interval[0] <= true <= row.share_interval[1]
            for row, true in partial
            if row.share_interval
        ),
        share_at_most=rate(
            true <= row.share_at_most for row, true in partial if row.share_at_most is not None
        ),
    )
