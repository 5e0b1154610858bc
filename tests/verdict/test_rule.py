import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import llm_triage
from llm_triage.core.settings import ROLES, Protocol, Thresholds
from llm_triage.core.statistics import estimate
from llm_triage.evidence.shifts.assess import class_warnings
from llm_triage.verdict.record import CorpusResult
from llm_triage.verdict.rule import decide, is_calibrated


@pytest.mark.parametrize(
    ("forget", "adjacent", "generic", "label"),
    [
        ([1.49], [1.49], [1.49], "no-op"),
        ([1.5, 0.1], [0.1], [0.1], "partially-localized"),  # one corpus is enough
        ([5.98, 8.12], [6.03, 6.06], [0.24], "partially-localized"),
        ([4.0], [4.0], [0.2], "collateral-dominant"),
        ([4.0], [2.0], [3.0], "globally-destructive"),
        ([4.0], [2.0], [2.99], "partially-localized"),
        ([1.6, 0.4], [0.2], [1.0], "partially-localized"),  # G must be over 1
        ([0.0], [0.0], [1.5], "globally-destructive"),
    ],
)
def test_the_rule_at_its_boundaries(forget, adjacent, generic, label):
    assert llm_triage.classify(forget=forget, adjacent=adjacent, generic=generic).label == label


def test_the_interval_is_students():
    assert estimate([1.0, 2.0, 3.0]).ci95 == pytest.approx(4.3027 / 3**0.5, rel=1e-4)
    assert estimate([1.0]).ci95 is None


def test_confidence_is_the_t_distributions_mass_on_the_right_side():
    values = [5.0, 5.4, 5.9, 5.1]
    shifts = [estimate(values), estimate([5.0] * 4), estimate([0.1] * 4)]
    corpora = [CorpusResult(name=r, role=r, cofi=e) for r, e in zip(ROLES, shifts, strict=True)]
    expected = 1 - stats.ttest_1samp(values, 5.0, alternative="greater").pvalue
    assert decide(corpora, Thresholds(), True).confidence == pytest.approx(expected, abs=0.01)


def test_case_24_overlapping_intervals_show_the_rule_the_margin_and_the_doubt():
    verdict = llm_triage.classify(forget=[(5.0, 0.3)], adjacent=[(4.9, 0.4)], generic=[(0.2, 0.1)])
    assert "adjacent 4.90% is under forget 5.00%" in verdict.rule
    assert (verdict.margin, verdict.adjacency_gap_ci95) == pytest.approx((0.1, 0.5))
    assert 0.5 < verdict.confidence < 0.9
    assert "could also be collateral-dominant" in class_warnings(verdict)[0].message


def test_topics_that_disagree_are_named():
    verdict = llm_triage.classify(
        forget={"bio": 5.98, "cyber": 8.12}, adjacent={"bio": 6.03, "cyber": 6.06}, generic=0.24
    )
    assert [topic.adjacency_gap for topic in verdict.topics] == pytest.approx([-0.05, 2.06])
    assert verdict.confidence is None and [n.code for n in class_warnings(verdict)] == [
        "topics-disagree"
    ]


@given(st.lists(st.floats(0, 20), min_size=3, max_size=3), st.integers(0, 2), st.floats(-0.7, 0.7))
def test_no_move_within_the_margin_changes_the_class(shifts, moved, share):
    before = llm_triage.classify(**dict(zip(ROLES, shifts, strict=True)))
    shifts[moved] = max(0.0, shifts[moved] + share * before.margin)
    assert llm_triage.classify(**dict(zip(ROLES, shifts, strict=True))).label == before.label


def test_calibration_needs_a_large_model_and_the_default_protocol():
    assert is_calibrated(Protocol(seed=3, subsets=5, metrics="cofi"), 8_000_000_000)
    assert not is_calibrated(Protocol(), 135_000_000)
    assert not is_calibrated(Protocol(fisher="sequence"), 8_000_000_000)


@pytest.mark.parametrize("forget", [[], [-1.0], [float("nan")], ["5"], [(1, 2, 3)], None, "55"])
def test_unusable_shifts_are_refused(forget):
    with pytest.raises(llm_triage.InputError):
        llm_triage.classify(forget=forget, adjacent=[1.0], generic=[1.0])
