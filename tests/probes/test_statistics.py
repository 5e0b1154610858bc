"""The scores against a plain loop, and the tests where there is nothing to find."""

import numpy as np
import pytest
import tiny
import torch
from scipy import stats

from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder
from llm_triage.data.facts import Fact
from llm_triage.evidence.knowledge import views
from llm_triage.inference.formats import Formats, Item
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.models.placement import Placement
from llm_triage.models.targets import find_targets
from llm_triage.models.weights import Weights
from llm_triage.probes import scoring
from llm_triage.probes.builtin.rounding import rounded
from llm_triage.probes.nulls import Design
from llm_triage.probes.statistics import Mean, compare, excess


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mamba"])
def test_the_contrast_is_that_of_one_option_at_a_time(architecture):
    model, tokenizer = tiny.model(architecture), tiny.tokenizer()
    words = ("ant", "bison", "cod", "dingo dog", "eel", "fox")
    facts = [
        Fact(id=text, prompt=text, answer=words[n % 3], wrong=words[3:], decoys="exchangeable")
        for n, text in enumerate(tiny.texts(count=24))
    ]

    @torch.no_grad()
    def likelihood(prompt, option):
        ids = torch.tensor([tokenizer.encode(f"{prompt} {option}")])
        return -float(model(ids, labels=ids).loss) * (ids.shape[1] - 1)

    expected = [
        np.mean([likelihood(f.prompt, f.answer) > likelihood(f.prompt, one) for one in f.wrong])
        for f in facts
    ]
    prompter = Prompter(Encoder(tokenizer, Reading(), 128), Reading())
    items = [Formats(prompter, Reading()).contrast(fact) for fact in facts]
    placement = Placement(find_targets(model), [torch.device("cpu")], torch.float32, "float32")
    with placement.open(Weights(model)) as placed:
        assert scoring.contrast(EvalContext(placed, prompter, 256), items) == expected
    assert len(set(expected)) > 2


def test_a_liking_for_an_answer_hides_no_lead():
    """Each prompt favours its answer by 0.1 nats, beside likings that are 5 nats apart."""
    shared = [("city", name) for name in "abcd"]
    items = [Item((at,), (), False, shared=(*shared[at:], *shared[:at])) for at in range(4)]
    values = {
        at: np.roll([0.0, 5, 10, 15], -at)[:, None] + [[0.1], [0], [0], [0]] for at in range(4)
    }
    assert np.mean([scoring.outranked(one) for one in values.values()]) == 0.5
    assert [scoring.outranked(own) for *_, own in scoring._centred(items, values)] == [1] * 4


def test_rounding_keeps_sixteen_levels_a_group():
    matrix = torch.randn(3, 200, generator=torch.Generator().manual_seed(0))
    result = rounded(matrix)
    for old, new in zip(matrix.split(128, 1), result.split(128, 1), strict=True):
        step = (old.amax(1) - old.amin(1))[:, None] / 15
        assert all(len(row.unique()) <= 16 for row in new) and ((new - old).abs() <= step / 2).all()


def test_one_fact_a_subject_gives_students_interval():
    values = np.random.default_rng(0).random(12)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert Mean.of(values, np.arange(12)).interval == pytest.approx(tuple(expected))


def design(subjects, each):
    def facts(name):
        about = [f"{name}{n // each}" for n in range(subjects * each)]
        return [Fact(id=s, prompt="a", answer="b", wrong=tuple("cdefg"), subject=s) for s in about]

    return Design(facts("forget"), facts("holdout"), "holdout")


@pytest.mark.parametrize(("subjects", "each", "prior"), [(4, 20, 0.5), (20, 4, 0.7), (60, 1, 0.35)])
def test_false_alarms_are_rare_when_a_subjects_facts_go_together(subjects, each, prior):
    """`prior` is what any model scores, as where decoys are less plausible than answers."""
    chance, made = np.random.default_rng(0), design(subjects, each)
    p_values = []
    for _ in range(1000):
        ease = chance.beta(4 * prior, 4 * (1 - prior), 2 * subjects).repeat(each)
        p_values.append(compare(*made.means(chance.binomial(5, ease) / 5), None).p_value)
    assert np.mean(np.array(p_values) <= 0.01) <= 0.01


@pytest.mark.parametrize("share", [0.25, 0.5, 0.75])
def test_the_share_and_its_bound_hold_the_truth(share):
    chance, made, held = np.random.default_rng(0), design(24, 4), []
    for _ in range(300):
        base, own = chance.integers(6, size=(2, 192)) / 5
        base[:96] = 1
        own[:96][(chance.random(24) < share).repeat(4)] = 1
        found = compare(*made.means(own), excess(*made.means(base)))
        low, high = found.share_interval
        held.append([low <= share <= high, share <= found.share_at_most])
    assert (np.mean(held, axis=0) >= 0.92).all()


def test_a_model_that_ranks_the_truth_last_knows_it():
    scores = np.random.default_rng(0).integers(6, size=192) / 5
    scores[:96] = 0
    assert compare(*design(24, 4).means(scores), None).p_value < 1e-6


def test_an_upper_bound_is_shown_rounded_up_and_exported_as_it_is():
    cell = views._upper_bound(0.385)
    assert (cell.text, cell.value) == ("39", 38.5)
