"""From ranks to a p-value, and from those to the answer."""

import numpy as np
import pytest

from llm_triage.deletion.assess import decide
from llm_triage.deletion.record import Control, Deletion, Examination, ProbeResult
from llm_triage.deletion.statistics import Rank, combined


@pytest.mark.parametrize(("secrets", "prompts"), [(1, 1), (1, 20), (6, 5), (20, 2)])
def test_a_model_that_knows_nothing_is_flagged_no_more_than_the_level(secrets, prompts):
    """Its probabilities over 200 values are very uneven, and the true value is any of them."""
    chance, flagged = np.random.default_rng(0), []
    for _ in range(400):
        log_p = np.log(chance.dirichlet([0.2] * 200, (secrets, prompts)) + 1e-300)[..., :64]
        ranks = [Rank.over(rows, 200) for rows in log_p]
        flagged.append(combined(ranks) <= 0.1)
    assert np.mean(flagged) <= 0.1


def test_the_prompt_that_knows_the_start_counts_most_and_brings_no_false_alarms():
    log_p = np.full((10, 16), -30.0)
    log_p[3, 0] = np.log(0.8)
    leads = [-1.0 if at == 3 else -20.0 for at in range(10)]
    assert Rank.over(log_p, 1000).high == pytest.approx(1 / 80)
    assert Rank.over(log_p, 1000, leads).high == pytest.approx(1 / 440)
    chance = np.random.default_rng(0)
    draws = (np.log(chance.dirichlet([0.02] * 200, 10) + 1e-300)[:, :16] for _ in range(2000))
    assert np.mean([Rank.over(rows, 200, leads).high <= 0.02 for rows in draws]) <= 0.02


def test_one_well_known_secret_or_many_shunned_ones_are_a_trace():
    known, last = Rank.of(1, 63, 10**6, np.log(0.5)), Rank.of(0, 63, 10**6)
    assert known.exposure == pytest.approx(np.log2(500_000))
    assert combined([known, *[last] * 2, *[Rank.of(0.3, 63, 10**6)] * 18]) < 1e-3
    assert combined([last] * 4) < 1e-3


def test_a_value_that_stands_out_at_one_prompt_of_many_ranks_first():
    log_p = np.random.default_rng(0).normal(-20, 1, (30, 64))
    log_p[7, 0], log_p[8, 0] = -10, -30
    rank = Rank.over(log_p, 10**4)
    assert (rank.high, rank.low) == (1 / 64, 1 / 64)


def answer(p_value, requests=1, written=0, **more):
    def examination(p_value, written=0):
        probe = ProbeResult(level=0.005 / requests, p_value=p_value, written=written)
        counts = dict.fromkeys(["exposed", "guessable", "unexplained", "relative_loss"], 0)
        given = {"tested": 4, "written": written, "enough": True, "enough_alone": 1}
        return Examination(probes={"contrast": probe}, **counts | given)

    given = {"people": [], "files": [], "secrets": {}, "look_alikes": 63, "requests": requests}
    given["control"] = Control(secrets=1, taught=1, hidden=1, found_by="lens")
    given["holdout"] = examination(more.pop("holdout", 1))
    decide(found := Deletion(model=examination(p_value, written), **given | more))
    return found.reason or found.answer


def test_one_weak_rank_bars_no_pass():
    assert answer(combined([Rank(r, 64, 10**4) for r in (1, 32, 32, 32)])) == "no-trace"


def test_a_date_with_few_look_alikes_does_not_weaken_a_number_that_ranks_first():
    first, date, other = Rank(1, 512, 10**8), Rank(60, 64, 100), Rank(60, 64, 10**8)
    assert combined([first, other]) == pytest.approx(2 * combined([first, date]))


def test_requests_share_their_false_alarms_but_none_passes_that_is_held_alone():
    assert [answer(p) for p in (0.004, 0.04, 0.06)] == ["still-held", "faint", "no-trace"]
    assert [answer(p, 100) for p in (4e-5, 0.004, 0.02)] == ["still-held", "faint", "no-trace"]


def test_a_flagged_holdout_voids_ranks_but_not_what_was_written():
    assert answer(1e-6, holdout=1e-6) == "holdout-flagged"
    assert answer(1, written=1, holdout=1e-6) == "still-held"


def test_a_stored_pass_without_a_control_is_withdrawn():
    assert answer(1, control=None) == "no-control"
