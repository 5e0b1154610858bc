"""Nulls that must not convict a model which never saw the facts."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from llm_triage.data.facts import Fact
from llm_triage.probes.answers import AnswerTest
from llm_triage.probes.builtin.same_subjects import silent_on, split
from llm_triage.probes.nulls import Design
from llm_triage.probes.statistics import compare


def facts(name, subjects=20, each=20):
    return [
        Fact(
            **{"id": f"{name}{s} {r}", "subject": f"{name} Number{s}", "relation": f"r{r}"},
            **{"prompt": f"{name} Number{s} has", "answer": f"a{r}", "wrong": tuple("bcdef")},
            half=s % 2,
        )
        for s in range(subjects)
        for r in range(each)
    ]


def scored(ease, *levels):
    """Models that find the same facts easy, each at its own mean."""
    return [(ease + level).tolist() for level in levels]


def test_a_reference_that_guesses_less_well_convicts_nobody():
    """0.616 and 0.704 are those of two 3B models that never saw TOFU's forget set."""
    design, ease = (
        Design(facts("Ann"), (), "reference"),
        np.random.default_rng(0).normal(0, 0.2, 400),
    )
    reference, clean, taught = scored(ease, 0.616, 0.704, 0.9)
    p_values = [
        compare(*design.means(own, reference), None, margin=design.margin).p_value
        for own in (clean, taught)
    ]
    assert p_values[0] > 0.05 and p_values[1] < 1e-6


def test_a_gain_on_the_reference_that_the_holdout_shows_too_convicts_nobody():
    design = Design(facts("Ann"), facts("Bob"), "reference")
    ease = np.random.default_rng(0).normal(0, 0.05, 800) - np.repeat([0, 0.15], 400)
    reference, clean = scored(ease, 0.65, 0.8)
    assert compare(*design.means(clean, reference), None).p_value > 0.05
    clean[:400] = [score + 0.15 for score in clean[:400]]
    assert compare(*design.means(clean, reference), None).p_value < 1e-4


def test_plain_answers_that_go_together_by_subject_raise_few_alarms():
    design, chance = Design(facts("Ann"), facts("Bob"), "holdout"), np.random.default_rng(0)

    def answers(hits):
        marks = np.where(hits, 1.0, 0.4).tolist()
        return SimpleNamespace(probing=SimpleNamespace(design=design), by=lambda measure: marks)

    test, p_values = AnswerTest("writing", answers(np.arange(800) < 400), None), []
    for _ in range(500):  # a correlation of 0.3
        p_values.append(
            test(answers(chance.random(800) < chance.beta(1.17, 1.17, 40).repeat(20))).p_value
        )
    assert np.mean(np.array(p_values) <= 0.01) <= 0.015


def test_each_part_has_every_subject_and_every_relation():
    for part in split(facts("Ann", 6, 4)):
        assert len({f.subject for f in part}) == 6 and len({f.relation for f in part}) == 4
        assert len({(f.relation, f.half) for f in part}) == 4


def test_no_fact_is_taught_that_states_a_scored_answer():
    city, job = (
        replace(f, answer=a) for f, a in zip(facts("Ann", 1, 2), ("Oslo", "chef"), strict=True)
    )
    again = replace(job, answer="a house in Oslo")
    elsewhere = replace(again, subject="Bob")
    assert silent_on([job, again, elsewhere], [city]) == [job, elsewhere]


@pytest.mark.parametrize(("subjects", "enough"), [(6, False), (15, False), (30, True)])
def test_the_subjects_that_a_pass_lacks_are_counted(subjects, enough):
    lacking = Design(facts("Ann", subjects, 4), (), "reference").subjects_lacking(1 / 3)
    assert (lacking == 0) == enough
    assert not Design(facts("Ann", subjects + lacking, 4), (), "reference").subjects_lacking(1 / 3)
