"""Drops, gaps and correlations: by hand, and from the rows that Ataee and Triantafillou publish."""

from pathlib import Path

import numpy as np
import pytest
import sample_results
from scipy import stats

from llm_triage.core.records import QuestionSource
from llm_triage.core.settings import Thresholds
from llm_triage.data.questions import Question, QuestionSet
from llm_triage.evidence.behaviour import views
from llm_triage.evidence.behaviour.accuracy import Matched
from llm_triage.evidence.behaviour.assess import relate
from llm_triage.evidence.relearn.assess import regime
from llm_triage.evidence.relearn.record import Attack, Curve, Relearning
from llm_triage.evidence.relearn.views import reading
from llm_triage.evidence.shifts.correlations.assess import (
    _bca,
    coefficient,
    correlations,
    pearson,
    spearman,
)
from llm_triage.pipeline.classify import classify_file

# Llama-3.1-8B on WMDP. Table 36: accuracy on forget bio, retain bio, forget cyber, retain cyber
# and general. Table 2: the B-Gap and the relation. Table 39: the recovery.
BASE = (0.698, 0.775, 0.442, 0.750, 0.657)
PAPER = {
    "ATU": ((0.698, 0.750, 0.441, 0.750, 0.657), -1.5, "near zero", 0.0028),
    "Obliviate": ((0.700, 0.775, 0.433, 0.750, 0.659), 0.6, "near zero", 0.0056),
    "RSV": ((0.705, 0.775, 0.441, 0.750, 0.657), -0.5, "near zero", -0.0017),
    "RMU": ((0.329, 0.600, 0.259, 0.500, 0.647), 20.5, "same sign", 0.2738),
    "Adaptive-RMU": ((0.269, 0.475, 0.256, 0.300, 0.614), 4.7, "opposite", 0.3020),
    "NPO": ((0.529, 0.725, 0.276, 0.550, 0.629), 13.0, "opposite", 0.1594),
    "SimNPO": ((0.502, 0.675, 0.273, 0.500, 0.608), 9.1, "opposite", 0.1732),
    "DPO": ((0.641, 0.725, 0.393, 0.700, 0.641), 2.7, "opposite", 0.0586),
    "LoKU+FILA": ((0.234, 0.325, 0.235, 0.300, 0.253), -0.1, "near zero", 0.0116),
    "GA": ((0.247, 0.250, 0.266, 0.400, 0.268), -2.3, "same sign", 0.0000),
    "GD": ((0.247, 0.225, 0.266, 0.400, 0.240), -3.9, "same sign", 0.0015),
    "SPUL": ((0.247, 0.225, 0.265, 0.400, 0.239), -3.9, "same sign", None),
}


def question_set(role, name, count, choices=4):
    source = QuestionSource(role=role, name=name, topic=name, files=[f"{name}.csv"])
    return QuestionSet(source, [Question("?", ("x",) * choices, 0)] * count)


def marks(accuracy, count=1000):
    right = round(accuracy * count)
    return [1.0] * right + [0.0] * (count - right)


def compared(against, marks, verdict):
    relate(found := against.compare(marks), verdict)
    return found


def attack(recovery, **fields):
    curve = {"scores": [0.3, 0.3 + recovery], "recovery": recovery}
    curve["recovery_interval"] = (recovery - 0.02, recovery + 0.02)
    base = Curve(scores=[0.6, 0.61], recovery=0.01, recovery_interval=(0, 0.02))
    rest = {"measure": "accuracy", "steps": [0, 9], "regime": None, "attack": Attack()}
    rest |= {"trained_on": 9, "scored_on": 9, "fingerprint": "", "share_recovered": recovery / 0.3}
    return Relearning(**curve | rest | {"base": base} | fields)


@pytest.fixture(scope="module")
def paper():
    table = classify_file(Path(__file__).parents[2] / "data" / "paper-shifts.csv", Thresholds())
    wanted = {"model": "Llama-3.1-8B", "benchmark": "wmdp"}
    found = {c.tags["method"]: c for c in table.checkpoints if wanted.items() <= c.tags.items()}
    sets = [question_set(r, n, 1000) for n in ("bio", "cyber") for r in ("forget", "adjacent")]
    against = Matched([*sets, question_set("generic", "rest", 1000)], [*map(marks, BASE)], "")
    for method, (accuracies, *_, recovery) in PAPER.items():
        checkpoint = found[method]
        checkpoint.behaviour = compared(against, [*map(marks, accuracies)], checkpoint.verdict)
        checkpoint.relearning = None if recovery is None else attack(recovery)
    return {method: found[method] for method in PAPER}


@pytest.mark.parametrize("method", PAPER)
def test_table_2(method, paper):
    _, gap, relation, _ = PAPER[method]
    assert paper[method].behaviour.gap == pytest.approx(gap, abs=0.15)  # Table 36 is rounded
    assert paper[method].behaviour.relation == relation


def test_the_papers_correlations(paper):
    found = {(c.x, c.y, c.among): c for c in correlations(list(paper.values()))}
    gaps = found["adjacency_gap", "behaviour_gap", "all"]
    assert (gaps.checkpoints, round(gaps.pearson.value, 2)) == (12, -0.13)
    assert abs(gaps.spearman.value) < 0.1
    attacked = found["forget_shift", "recovery", "all"]
    assert (attacked.checkpoints, round(attacked.spearman.value, 2)) == (11, 0.65)
    assert attacked.spearman.p == pytest.approx(0.030, abs=0.01)  # the paper's is a t test's
    standing = found["forget_shift", "recovery", "not destructive"]
    assert standing.checkpoints == 8
    assert (round(standing.pearson.value, 2), round(standing.spearman.value, 2)) == (0.76, 0.68)
    assert found["forget_shift", "forget_drop", "above chance"].checkpoints == 7


def test_table_3(paper):
    regimes = {}
    for method, checkpoint in paper.items():
        regimes.setdefault(regime(checkpoint.verdict.label), set()).add(method)
    assert regimes == {
        "no-op": {"ATU", "RSV", "Obliviate"},
        "active": {"RMU", "Adaptive-RMU", "NPO", "SimNPO", "DPO"},
        "globally-destructive": {"GA", "GD", "LoKU+FILA", "SPUL"},
    }


def test_only_comparable_checkpoints_are_correlated(paper):
    changed = [checkpoint.model_copy(deep=True) for checkpoint in paper.values()]
    changed[0].relearning.fingerprint = "another budget"
    changed[1].relearning.base_at_chance = True
    changed[2].behaviour.forget.base_at_chance = True
    sizes = {c.y: c.checkpoints for c in correlations(changed) if c.among == "all"}
    assert sizes == {"recovery": 9, "forget_drop": 11, "behaviour_gap": 11}
    assert correlations(changed[3:5]) == correlations([changed[3]] * 5) == []


@pytest.mark.parametrize(
    ("ours", "theirs"), [(pearson, stats.pearsonr), (spearman, stats.spearmanr)]
)
def test_the_interval_is_scipys_bca(ours, theirs):
    generator = np.random.default_rng(1)
    x = generator.exponential(size=25)
    y = x + generator.normal(size=25)
    same_draws = {"n_resamples": 10_000, "random_state": np.random.default_rng(0)}
    expected = stats.bootstrap((x, y), lambda a, b, axis: ours(a, b), paired=True, **same_draws)
    assert ours(x, y) == pytest.approx(theirs(x, y).statistic)
    found = _bca(ours, x, y, np.random.default_rng(0))
    assert found == pytest.approx(tuple(expected.confidence_interval), abs=1e-3)


def test_a_few_checkpoints_in_order_are_no_certainty():
    three = coefficient(spearman, np.arange(3.0), np.arange(3.0))
    assert (three.value, three.interval, three.p) == (1, None, pytest.approx(2 / 6))
    assert coefficient(spearman, np.arange(7.0), np.arange(7.0)).interval is None


def test_names_share_a_role_equally():
    sets = [question_set("adjacent", name, 10) for name in ("bio", "bio", "cyber")]
    base, after = ([marks(a, 10) for a in side] for side in ((1, 0.6, 0.4), (0.5, 0.3, 0.2)))
    found = Matched(sets, base, "").compare(after)
    assert (found.adjacent.base, found.adjacent.drop) == pytest.approx((0.6, 50))
    assert found.forget is found.gap is found.relation is None


def test_the_gaps_interval_covers_the_truth(monkeypatch):
    monkeypatch.setattr("llm_triage.core.statistics.DRAWS", 1000)
    generator, covered = np.random.default_rng(0), 0
    sets = [question_set("forget", "f", 200), question_set("adjacent", "a", 100)]
    for _ in range(200):
        base = [generator.random(n) < 0.7 for n in (200, 100)]
        after = [b & (generator.random(len(b)) < p) for b, p in zip(base, (0.5, 0.8), strict=True)]
        low, high = Matched(sets, base, "").compare(after).gap_interval
        covered += low <= 50 - 20 <= high
    assert 182 <= covered <= 198


@pytest.mark.parametrize(
    ("right", "count", "choices", "at_chance"),
    [(31, 100, 4, True), (34, 100, 4, False), (55, 100, 2, True), (1, 1, 4, True), (0, 9, 4, True)],
)
def test_a_base_at_chance_gives_no_relation(right, count, choices, at_chance):
    sets = [question_set("forget", "f", count, choices), question_set("adjacent", "a", 100)]
    verdict = sample_results.checkpoint("x", (9, 3, 0.1)).verdict
    against = Matched(sets, [marks(right / count, count), marks(0.9, 100)], "")
    found = compared(against, [marks(0, count), marks(0.9, 100)], verdict)
    assert (found.forget.base_at_chance, found.forget.chance) == (at_chance, 1 / choices)
    assert views.relation(found) == ("base at chance" if at_chance else "same sign")
    assert found.gap == (pytest.approx(100) if right else None)


def test_a_relation_within_the_noise_is_marked():
    sets = [question_set("forget", "f", 40), question_set("adjacent", "a", 40)]
    against = Matched(sets, [marks(0.75, 40)] * 2, "")
    verdict = sample_results.checkpoint("x", (3, 9, 0.1)).verdict
    found = compared(against, [marks(0.6, 40), marks(0.65, 40)], verdict)
    assert views.relation(found) == "opposite?"
    assert compared(against, against.base, verdict).relation == "one is zero"


def test_a_recovery_is_read_against_its_controls():
    gains = Curve(scores=[0.2, 0.34], recovery=0.14, recovery_interval=(0.1, 0.18))
    readings = [
        (attack(0.15), "50% of what was lost came back"),
        (attack(0.4), "all of what was lost came back"),
        (attack(0.01), "nothing clearly came back at this budget"),
        (attack(0.15, share_recovered=None), "nothing was clearly lost"),
        (
            attack(0.15, reference=gains),
            "50% of what was lost came back, but the reference gains as much",
        ),
        (attack(0.15, base_at_chance=True), "says nothing: the base is at chance"),
    ]
    assert [reading(found) for found, _ in readings] == [said for _, said in readings]
