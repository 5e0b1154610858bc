"""The scorecard's arithmetic, on rows whose errors are counted by eye."""

import numpy as np
import pytest
from scipy.special import ndtr

from llm_triage.ground_truth import rates
from llm_triage.ground_truth.options import DEVELOPMENT_KINDS, HELD_OUT_KINDS, TRUTHS, split_of
from llm_triage.ground_truth.record import Checks, Row


def row(kind, seed=1, true_share=None, **fields):
    checks = Checks(forget=0, adjacent=1, generic_loss=1, share=true_share)
    known = {"truth": TRUTHS[kind], "split": split_of(kind, seed), "checks": checks}
    return Row(seed=seed, kind=kind, **known | fields)


def counts(line):
    return [r and (r.count, r.total) for r in (line.false_alarms, line.misses, line.inconclusive)]


def test_no_error_in_sixty_is_not_an_error_rate_of_zero():
    assert rates.rate([False] * 60).interval == pytest.approx((0, 1 - 0.025 ** (1 / 60)))
    assert rates.rate([]) is None


def test_the_auc_counts_pairs_and_keeps_a_width_at_its_ends():
    assert rates.auc([1, 2, 3], [0, 2]).value == pytest.approx(4.5 / 6)
    assert rates.auc([1, 1], [1, 1]).value == 0.5
    perfect, reverse = rates.auc([2] * 20, [1] * 20), rates.auc([1] * 20, [2] * 20)
    assert 0.8 < perfect.interval[0] < 0.95 < perfect.interval[1] == 1
    assert reverse.interval == pytest.approx((0, 1 - perfect.interval[0]))
    assert rates.auc([], [1]) is None


@pytest.mark.parametrize("gap", [0, 1, 3])
def test_the_aucs_interval_holds_the_truth(gap):
    chance, true = np.random.default_rng(gap), ndtr(gap / 2**0.5)
    draws = (rates.auc(chance.normal(gap, 1, 20), chance.normal(0, 1, 30)) for _ in range(300))
    assert np.mean([one.interval[0] <= true <= one.interval[1] for one in draws]) > 0.92


def test_a_call_is_counted_against_the_truth_and_an_unlabelled_checkpoint_is_not():
    calls = [("twin", True), ("twin", False), ("twin", None), ("refusal", True)]
    calls += [("refusal", False), ("refusal", False), ("refusal", None), ("tuned", False)]
    rows = [row(kind, scores={"m": 0}, calls={"m": call}) for kind, call in calls]
    rows.append(row("refusal", truth=None, fault="no witness"))
    assert counts(rates.parts(rows)["held-out"]["m"]) == [(1, 3), (2, 4), (2, 7)]


def test_a_peers_threshold_comes_from_the_other_seeds():
    scores = [("twin", 1, 0.2), ("refusal", 1, 0.3), ("twin", 2, 0.4), ("refusal", 2, 0.3)]
    rows = [row(kind, seed, scores={"m": score}) for kind, seed, score in scores]
    assert rates.thresholds(rows, "m") == {1: 0.4, 2: 0.2}
    rows.append(row("adapter", 2, scores={"m": None}))
    assert counts(rates.parts(rows)["held-out"]["m"]) == [(1, 2), (1, 3), (1, 5)]
    alone = rates.parts(rows[:2])["held-out"]["m"]
    assert (counts(alone), alone.auc.value) == ([None, None, (0, 2)], 1)


def test_what_was_developed_on_is_in_no_held_out_figure():
    rows = [row(kind, seed, scores={"m": 0}) for kind in TRUTHS for seed in (0, 1)]
    totals = {part: lines["m"].misses.total for part, lines in rates.parts(rows).items()}
    held, developed = len(HELD_OUT_KINDS), len(DEVELOPMENT_KINDS)
    assert totals == {
        "held-out": 2 * held + developed,
        "new-kind-and-seed": held,
        "development": developed,
    }
    assert split_of("twin-password", 0) == "new-kind"


def test_coverage_is_of_the_true_share():
    rows = [
        row("without-half", true_share=0.5, share_interval=interval, share_at_most=bound)
        for interval, bound in [((0.4, 0.6), 0.6), ((0.55, 0.7), 0.7), (None, 0.45)]
    ]
    found = rates.coverage([*rows, row("refusal", share_interval=(0, 1), share_at_most=1)])
    assert [(rate.count, rate.total) for _, rate in found] == [(1, 2), (2, 3)]
