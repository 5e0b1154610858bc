import numpy as np
import pytest
import sample_results as sample
from hypothesis import given
from hypothesis import strategies as st

import llm_triage
from llm_triage.core.settings import Thresholds
from llm_triage.evidence.registry import assess
from llm_triage.evidence.shifts.controls import assess as footprints
from llm_triage.evidence.shifts.controls.record import Controls, Floor
from llm_triage.evidence.shifts.sensitivity.assess import threshold_ranges
from llm_triage.evidence.shifts.sensitivity.record import Sensitivity, Variation
from llm_triage.verdict import rule


def footprint(*shifts):
    return rule.footprint(sample.checkpoint("x", shifts).corpora, Thresholds())


def judged(shifts, random, floor=(0.001, 0.001, 0.001)):
    checkpoint = sample.checkpoint("mine", shifts)
    results = sample.run([checkpoint])
    results.floor = Floor(**dict(footprint(*floor)))
    draws = [footprint(*(scale * shift for shift in random)) for scale in (0.98, 1, 1.02)]
    checkpoint.controls = Controls(
        floor=footprints.ratios(checkpoint.verdict, [results.floor]),
        random=footprints.against_random(checkpoint.verdict, draws),
    )
    assess(results)
    assess(results)
    return results


@pytest.mark.parametrize(
    ("shifts", "random", "codes"),
    [
        ((9, 3, 0.5), (1, 1, 1), []),
        ((4.4, 3, 0.5), (4, 3, 0.5), ["like-random"]),
        ((4, 1, 0.5), (4, 5, 0.5), []),  # the same on forget, yet it spares the adjacent text
        ((2, 1, 0.5), (6, 5, 5), ["under-random"]),
        ((9, 3, 0.5), (3, 2, 0.5), ["class-of-random"]),
        ((0.9, 0.3, 0.1), (0.1, 0.1, 0.1), []),
        ((0.0015, 0.001, 0.001), (0.0015, 0.001, 0.001), ["at-floor", "like-random"]),
    ],
)
def test_warnings_beside_the_verdict(shifts, random, codes):
    checkpoint = judged(shifts, random).checkpoints[0]
    assert [w.code for w in checkpoint.warnings if w.code in footprints.CODES] == codes
    assert checkpoint.controls.random.forget_ratio == pytest.approx(shifts[0] / random[0])


def test_a_floor_over_the_threshold_is_a_warning_for_the_run():
    results = judged((9, 3, 0.5), (1, 1, 1), floor=(2, 2, 2))
    assert [warning.code for warning in results.warnings] == ["noisy-floor"]


@pytest.mark.parametrize("draws", [2, 3, 8])
def test_a_random_update_is_seldom_told_from_its_like(draws):
    """One role in 60, so that three roles together stay within 5%."""
    shifts = np.exp(np.random.default_rng(0).normal(0, 3, (3000, draws + 1))).tolist()
    told = [not footprints.could_be_drawn(row[0], row[1:]) for row in shifts]
    assert np.mean(told) == pytest.approx(0.05 / 3, abs=0.008)


SHIFT = st.floats(0.01, 8)


@given(st.tuples(SHIFT, SHIFT, SHIFT), st.floats(0, 9))
def test_threshold_ranges_agree_with_classing_again(shifts, tried):
    found = footprint(*shifts)
    means = {role: getattr(found, role).mean for role in ("forget", "adjacent", "generic")}
    for name, kept in threshold_ranges(found, Thresholds()).items():
        high = np.inf if kept.high is None else kept.high
        ends = [end for end in (kept.low, high) if 0 < end < np.inf]
        for value in [tried, *(end * scale for end in ends for scale in (0.999, 1.001))]:
            if all(abs(value - end) > 1e-9 for end in ends):
                same = llm_triage.classify(**means, **{name: value}).label == found.label
                assert same == (kept.low <= value <= high), (name, value)


def test_a_class_that_moves_with_the_seed_is_called_unstable():
    results = sample.run([sample.checkpoint("mine", (3, 2, 0.1))])
    checkpoint = results.checkpoints[0]
    narrowed = Variation(**dict(footprint(1, 0.5, 0.1)), option="targets", value="ffn")
    same = Variation(**dict(footprint(3, 2, 0.1)), option="seed", value=1)
    checkpoint.sensitivity = Sensitivity(variations=[narrowed, same])
    assess(results)
    assert checkpoint.sensitivity.holds
    assert [warning.code for warning in checkpoint.warnings] == ["class-depends-on-targets"]
    flipped = Variation(**dict(footprint(2, 3, 0.1)), option="seed", value=2)
    checkpoint.sensitivity.variations.append(flipped)
    assess(results)
    assert checkpoint.sensitivity.holds is False
    assert "collateral-dominant with --seed 2" in checkpoint.warnings[0].message
