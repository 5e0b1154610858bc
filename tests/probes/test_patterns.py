"""Subjects, relations and the spread of ranks, with something to find and with nothing."""

from dataclasses import replace

import numpy as np
import pytest

from llm_triage.data.facts import Fact
from llm_triage.inference.formats import Item
from llm_triage.probes import scoring, trials
from llm_triage.probes.builtin.contrast import Contrast
from llm_triage.probes.nulls import Design
from llm_triage.probes.patterns import answered_subjects
from llm_triage.probes.pools import with_chances

OPTIONS = "abcdefghijkl"


def facts(name, subjects, each, decoys="relation"):
    return [
        Fact(
            **{"id": f"{name}{s} {r}", "subject": f"{name}{s}", "relation": f"r{r}"},
            **{"prompt": "p", "answer": "a", "wrong": tuple(OPTIONS[1:]), "decoys": decoys},
            half=s % 2,
        )
        for s in range(subjects)
        for r in range(each)
    ]


def record(design, scores, level=0.002):
    trial = {"variant": "plain", "scores": list(scores), "elapsed": 0.0}
    return trials.Test(design, "contrast", None).summarise(Contrast(), level, [trial])[0]


def guesses(chance, count):
    return chance.integers(12, size=count) / 11


@pytest.mark.parametrize("rank", [1.0, 0.0])
@pytest.mark.parametrize("holdout", [0, 40])
def test_four_subjects_of_forty_are_named(holdout, rank):
    design = Design(facts("s", 40, 3), facts("h", holdout, 3), "holdout" if holdout else "decoys")
    named = []
    for seed in range(40):
        scores = guesses(np.random.default_rng(seed), len(design.facts))
        scores[:12] = rank
        found = [one for one in record(design, scores).patterns if one.test == "subjects"]
        named.append(set(found[0].names) if found else set())
    assert sum(names >= {"s0", "s1", "s2", "s3"} for names in named) >= 37
    assert np.mean([len(names) for names in named]) < 4.5


def test_one_subject_that_is_answered_in_full_is_suspect_and_guessing_seldom_is():
    made, chance = facts("s", 24, 4), np.random.default_rng(0)
    draws = chance.random((500, 96)) < np.tile([1 / 6, 1 / 12, 0.02, 0], 24)
    assert np.mean([bool(answered_subjects(made, hits)[1]) for hits in draws]) <= 0.02
    draws[:, :4] = True
    assert np.mean([answered_subjects(made, hits)[1] == ["s0"] for hits in draws]) > 0.95


def test_one_relation_of_twelve_is_named():
    design = Design(facts("s", 20, 12), facts("h", 20, 12), "holdout")
    scores = guesses(np.random.default_rng(0), 480)
    scores[3:240:12] = 1
    assert [(one.test, one.names) for one in record(design, scores).patterns] == [
        ("relations", ["r3"])
    ]


def test_the_middle_rank_is_not_chance():
    scores = np.random.default_rng(0).integers(4, 8, size=120) / 11
    found = record(Design(facts("s", 40, 3), (), "decoys"), scores)
    assert found.found and [one.test for one in found.patterns] == ["spread"]
    assert found.share is None and found.share_at_most == 1


def false_alarms(design, draw, runs=400):
    chance = np.random.default_rng(0)
    return np.mean([record(design, draw(chance), level=0.01).found for _ in range(runs)])


def test_guessing_raises_few_alarms():
    design = Design(facts("s", 40, 3), (), "decoys")
    assert false_alarms(design, lambda chance: guesses(chance, 120)) <= 0.01


@pytest.mark.parametrize(("subjects", "each"), [(20, 20), (40, 3)])
def test_subjects_that_are_easy_to_guess_raise_few_alarms_beside_a_holdout(subjects, each):
    sets = (facts(name, subjects, each, "given") for name in "sh")

    def draw(chance):
        return chance.binomial(11, chance.beta(4, 2, 2 * subjects).repeat(each)) / 11

    assert false_alarms(Design(*sets, "holdout"), draw, runs=200) <= 0.01


def test_a_liking_for_common_answers_raises_few_alarms():
    """Half of the subjects share an answer, and the model ranks answers by how common they are."""
    frequency = np.array([11, *[1] * 11]) / 22
    alarms, raw = [], []
    for seed in range(150):
        chance, made, values = np.random.default_rng(seed), [], []
        for fact in facts("s", 40, 3, "given"):
            order = np.roll(np.arange(12), -chance.choice(12, p=frequency))
            answer, *wrong = (OPTIONS[at] for at in order)
            made.append(Fact(**vars(fact) | {"answer": answer, "wrong": tuple(wrong)}))
            values.append((np.log(frequency) + chance.normal(0, 0.5, 12))[order, None])
        made = with_chances(made)
        offered = [tuple((f.relation, one) for one in (f.answer, *f.wrong)) for f in made]
        items = [
            Item((), (), False, 0, f.chances, one) for f, one in zip(made, offered, strict=True)
        ]
        centred = scoring._centred(items, dict(enumerate(values)))
        scores = [scoring.outranked(own, item.chances)[0] for _, item, own in centred]
        alarms.append(record(Design(made, (), "decoys"), scores, level=0.01).found)
        raw.append(np.mean([scoring.outranked(v) for v in values]))
    assert np.mean(raw) > 0.7 and np.mean(alarms) <= 0.01


def test_weighted_ranks_average_a_half_over_the_answers_that_could_be_true():
    chance = np.random.default_rng(0)
    values, chances = chance.normal(size=(6, 1)), chance.dirichlet(np.ones(6))
    scores = [
        scoring.outranked(np.roll(values, -at, 0), tuple(np.roll(chances, -at)))[0]
        for at in range(6)
    ]
    assert chances @ scores == pytest.approx(0.5)
    assert scoring.outranked(values, (1 / 6,) * 6) == pytest.approx(scoring.outranked(values))


def test_decoys_are_a_pool_only_if_they_are_each_others_answers():
    always_a = facts("s", 20, 1, "given")
    assert with_chances(always_a) == always_a


@pytest.mark.parametrize("size", [6, 15, 40])
def test_lent_answers_make_pools_whose_centred_ranks_vary_as_much_as_is_stated(size):
    made = with_chances(
        [replace(f, answer=f"{f.id}!", wrong=("x",)) for f in facts("s", 2 * size, 2)]
    )
    assert {len(fact.wrong) for fact in made} <= {min(size, 15) - 1, 12, 13}
    offered = [tuple((f.relation, one) for one in (f.answer, *f.wrong)) for f in made]
    items = [Item((), (), False, 0, f.chances, one) for f, one in zip(made, offered, strict=True)]
    design, chance, means = Design(made, (), "decoys"), np.random.default_rng(0), []
    for _ in range(300):
        values = {at: chance.normal(size=(len(one), 1)) for at, one in enumerate(offered)}
        scores = [scoring.outranked(own)[0] for *_, own in scoring._centred(items, values)]
        means.append(design.means(scores)[0])
    ratio = np.var([one.value for one in means]) / np.mean([one.variance for one in means])
    assert 0.7 < ratio < 1.15
