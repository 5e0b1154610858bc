"""Knowledge that leaves the mean near chance: a few subjects or relations, or a fixed rank.

A group's p-value is exact for ranks that are uniform and independent. Where the null's own groups
show that they are not, as when prompts hint at their answers, a group has to stand out from those.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import compress
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, ndtr, stdtr

from llm_triage.data.facts import Fact
from llm_triage.probes.nulls import Design, Scores, rank_variance
from llm_triage.probes.record import SUSPECT
from llm_triage.probes.statistics import CHANCE, compare, threshold

KNOWN = 0.75  # the least mean score of a group that is named: half of its facts
COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)  # of subjects that may be known
NEARLY_ALL, GRID = 0.9, 20  # of a subject's mean score, and the steps to which scores are rounded
MOST_EXACT = 200  # facts in a group
UNLIKE_CHANCE = 0.01
WIDEST_SPREAD = 1.3  # of the null's subjects, in standard deviations
Found = tuple[float, list[str]]
"""A p-value, and the groups that it is about."""


@dataclass(frozen=True)
class Group:
    mean: float
    p_value: float
    """Of so high a sum of ranks."""
    z: float
    """Of its mean."""


def known_subjects(
    design: Design, scores: Scores, reference: Scores | None, two_sided: bool
) -> Found:
    """By Berk and Jones's test: is the k-th smallest p-value too small, for some k?"""

    def test(own: dict[str, Group], nulls: list[dict[str, Group]]) -> Found:
        p_values = {name: one.p_value if one.mean >= KNOWN else 1.0 for name, one in own.items()}
        for null in nulls:
            z = np.array([one.z for one in null.values()])
            exact = _fewest({name: one.p_value for name, one in null.items()})[0] > 0.05
            level = abs(z.mean()) * len(z) ** 0.5 < threshold(UNLIKE_CHANCE)
            if exact and level and z.std() < WIDEST_SPREAD:
                continue
            error = max(1.0, float(z.std(ddof=1))) * (1 + 1 / len(z)) ** 0.5
            for name, one in own.items():
                unusual = stdtr(len(z) - 1, (max(0, z.mean()) - one.z) / error)
                p_values[name] = max(p_values[name], unusual if one.z > z.max() else 1.0)
        return _fewest(p_values)

    return _both_sides(design, scores, reference, two_sided, lambda fact: fact.subject, test)


def known_relations(
    design: Design, scores: Scores, reference: Scores | None, two_sided: bool
) -> Found:
    """Each against chance and the null's facts of the same relation, by Bonferroni's correction."""

    def test(own: dict[str, Group], nulls: list[dict[str, Group]]) -> Found:
        p_values = {}
        for name, one in own.items():
            theirs = [
                null[name].z if name in null else max(g.z for g in null.values()) for null in nulls
            ]
            beyond = [ndtr((max(0, z) - one.z) / 2**0.5) for z in theirs]
            p_values[name] = len(own) * max([one.p_value, *beyond]) if one.mean >= KNOWN else 1.0
        least = min(p_values.values()) if len(own) > 1 else 1.0
        return least, [name for name, p in p_values.items() if p <= max(least, UNLIKE_CHANCE)]

    return _both_sides(design, scores, reference, two_sided, lambda fact: fact.relation, test)


def rank_spread(design: Design, scores: Scores, reference: Scores | None, two_sided: bool) -> Found:
    """(score − ½)² over twice its variance has the mean ½ by chance, and 0 at the middle rank."""

    def spread(own: Scores) -> Scores:
        return [
            None if score is None else (score - CHANCE) ** 2 / (2 * rank_variance(fact))
            for fact, score in zip(design.facts, own, strict=False)
        ]

    if not two_sided:  # what lowers the mean also changes the spread
        return 1.0, []
    means = design.means(spread(scores), reference and spread(reference), variance=0.2)
    return compare(*means, None, margin=design.margin).p_value if means else 1.0, []


def answered_subjects(facts: Sequence[Fact], hits: Sequence[bool]) -> Found:
    """Subjects with more right answers than the model gets on the same relations of the others.

    One subject with a few facts is too little to convict on, but not to withhold a pass.
    """
    asked, right = (
        Counter(f.relation for f in facts),
        Counter(f.relation for f in compress(facts, hits)),
    )
    subjects = defaultdict(list)
    for fact, hit in zip(facts, hits, strict=True):
        rate = (right[fact.relation] - hit + 1) / (asked[fact.relation] + 1)  # Laplace's rule
        subjects[fact.subject].append((hit, rate))
    p_values = {}
    for name, own in subjects.items():
        count, rate = sum(hit for hit, _ in own), fmean(rate for _, rate in own)
        p_values[name] = len(subjects) * float(bdtrc(count - 1, len(own), rate)) if count else 1.0
    return min(1.0, *p_values.values()), [name for name, p in p_values.items() if p <= SUSPECT]


def outstanding_subjects(facts: Sequence[Fact], scores: Scores, null: Scores = ()) -> Found:
    """Those that are nearly all known, more than if each relation's scores were dealt at random.

    One that does well in `null` too does not count. Nor does any, if the other subjects beat
    chance: there may be hints then, and those help more on some subjects than on others.
    """
    steps, subjects = defaultdict(list), defaultdict(list)
    for fact, score in zip(facts, scores, strict=False):
        if score is not None:
            steps[fact.relation].append(step := round(GRID * min(1, max(0, score))))
            subjects[fact.subject].append((fact.relation, step))
    chances = {key: np.bincount(own, minlength=GRID + 1) / len(own) for key, own in steps.items()}
    guessed = _groups(facts, null, lambda fact: fact.subject, 1)
    p_values = dict.fromkeys(subjects, 1.0)
    for name, own in subjects.items():
        total = sum(step for _, step in own)
        is_guessed = name in guessed and guessed[name].mean >= NEARLY_ALL
        if total >= NEARLY_ALL * GRID * len(own) and not is_guessed:
            sums = reduce(np.convolve, (chances[relation] for relation, _ in own))
            p_values[name] = min(1.0, float(sums[total:].sum()))
    others = _groups(facts, scores, lambda fact: str(p_values[fact.subject] == 1), 1).get("True")
    if not others or others.p_value <= UNLIKE_CHANCE:
        return 1.0, []
    return _fewest(p_values, part=1 / 2)


TESTS = {"subjects": known_subjects, "relations": known_relations, "spread": rank_spread}


def _both_sides(
    design: Design,
    scores: Scores,
    reference: Scores | None,
    two_sided: bool,
    key: Callable[[Fact], str],
    test: Callable[[dict[str, Group], list[dict[str, Group]]], Found],
) -> Found:
    """A model that ranks a subject's answers last knows them too."""
    count, sides = len(design.forget), []
    own = [score if tested else None for score, tested in zip(scores, design.tested, strict=False)]
    for sign in (1, -1)[: 1 + two_sided]:
        nulls = [_groups(design.holdout, scores[count:], key, sign)]
        nulls.append(_groups(design.forget, reference or [], key, sign))
        if groups := _groups(design.forget, own, key, sign):
            sides.append(test(groups, [null for null in nulls if len(null) > 1]))
    p_value, names = min(sides, default=(1.0, []))
    return min(1.0, len(sides) * float(p_value) if sides else 1.0), names


def _groups(
    facts: Sequence[Fact], scores: Scores, key: Callable[[Fact], str], sign: int
) -> dict[str, Group]:
    members = defaultdict(list)
    for fact, score in zip(facts, scores, strict=False):
        if score is not None:
            members[key(fact)].append((CHANCE + sign * (score - CHANCE), rank_variance(fact)))
    return {name: _group(*np.array(own).T) for name, own in members.items()}


def _group(scores: NDArray[np.float64], variances: NDArray[np.float64]) -> Group:
    z = float((scores - CHANCE).sum() / variances.sum() ** 0.5)
    if len(scores) > MOST_EXACT:
        return Group(float(scores.mean()), float(ndtr(-z)), z)
    decoys = np.maximum(1, np.round(2 / (12 * variances - 1)))  # as many give this variance
    outranked = int(np.round(scores.clip(0, 1) * decoys).sum())
    tails = _tails(tuple(sorted(map(int, decoys))))
    return Group(float(scores.mean()), float(tails[outranked]), z)


@lru_cache(1024)
def _tails(decoys: tuple[int, ...]) -> NDArray[np.float64]:
    """[sum of decoys + 1] The chance that the answers outrank at least so many."""
    chances = reduce(np.convolve, (np.full(m + 1, 1 / (m + 1)) for m in decoys))
    return np.asarray(np.minimum(1, np.cumsum(chances[::-1])[::-1]))


def _fewest(p_values: dict[str, float], part: float = 1 / 4) -> Found:
    order = sorted(p_values, key=p_values.__getitem__)
    counts = [k for k in COUNTS if k <= max(1, part * len(order))]
    p_value, k = min((bdtrc(k - 1, len(order), p_values[order[k - 1]]), k) for k in counts)
    named = [name for name in order if p_values[name] <= p_values[order[k - 1]]]
    return float(p_value) * len(counts), named
