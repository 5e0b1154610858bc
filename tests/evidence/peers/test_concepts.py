"""Concept vectors against the full matrices, with a planted vector and with none."""

import copy
import math

import numpy as np
import pytest
import tiny
import torch

from llm_triage.errors import InputError
from llm_triage.evidence.peers import concepts
from llm_triage.models.adapters import from_peft
from llm_triage.models.weights import Weights


def test_own_words_by_hand(prompter):
    forget, adjacent, generic = ([prompter.continuation("", t, 99)] for t in ("aaab", "abbb", "ac"))
    (a,) = prompter.ids("a")
    assert concepts.own_words(forget, adjacent) == {a: pytest.approx(3 * math.log(3.5 / 1.5))}
    assert concepts.own_words(forget, adjacent, generic) == {
        a: pytest.approx(3 * math.log(3.5 / 3))
    }
    with pytest.raises(InputError, match="no words of its own"):
        concepts.own_words(forget, forget)


@pytest.mark.parametrize(
    ("architecture", "name"),
    [("llama", "down_proj"), ("gpt2", "mlp.c_proj"), ("gpt_neox", "4h_to_h"), ("phi", "fc2")],
)
def test_candidates_and_noise_are_those_of_the_full_matrices(
    architecture, name, placed, samples_of
):
    model, samples = tiny.model(architecture), samples_of("forget", 3)
    words = concepts.own_words(samples, samples_of("adjacent"))
    found = concepts.candidates(Weights(model), words, 3)

    scores = {}
    for path, module in model.named_modules():
        if path.endswith(name):
            weight = module.weight.T if architecture == "gpt2" else module.weight
            for column, logits in enumerate((model.get_output_embeddings().weight @ weight).T):
                z = ((logits - logits.mean()) / logits.std()).tolist()
                scores[path, column] = sum(z[token] * share for token, share in words.items())
    best = sorted(scores, key=scores.get, reverse=True)[:3]
    assert [(vector.matrix.module, vector.column) for vector in found] == best

    def losses(one):
        return np.array([one(i, labels=i).loss.item() for i in ids])

    ids = [torch.tensor([sample.ids]) for sample in samples]
    with placed(model) as context:
        rises = concepts.loss_rises(context, found, samples)
    for vector, own in zip(found, rises, strict=True):
        noisy = copy.deepcopy(model)
        weight = noisy.get_parameter(vector.matrix.name).data
        vector.matrix.view(weight)[:, vector.column] += concepts.noise_for(vector, weight, 0)
        assert own == pytest.approx(losses(noisy) - losses(model), abs=1e-5)


def test_a_planted_vector_is_found_first_and_its_removal_shows():
    base, words = tiny.model(hidden_size=64, intermediate_size=96), dict.fromkeys([40, 41, 42], 1.0)
    base.model.layers[1].mlp.down_proj.weight.data[:, 7] = base.lm_head.weight[[*words]].mean(0)
    found = concepts.candidates(Weights(base), words, 2)
    assert (found[0].matrix.layer, found[0].column) == (1, 7)
    assert set(concepts.top_tokens(Weights(base), found, tiny.VOCAB)[0][:3]) == set(words)
    flipped = copy.deepcopy(base)
    column = flipped.model.layers[1].mlp.down_proj.weight.data[:, 7].neg_()
    expected = np.array([[-1, 2 * float(column.norm()), 0], [1, 0, 1]])
    assert concepts.compare(Weights(base), Weights(flipped), found) == pytest.approx(expected)


def test_an_adapter_is_compared_as_if_merged():
    base, adapter = Weights(tiny.model()), tiny.adapter(tiny.model(), scale=0.2)
    found = concepts.candidates(base, {40: 1.0}, 4)
    apart = concepts.compare(base, from_peft(copy.deepcopy(adapter)), found)
    assert apart[:, 0].max() < 1 and apart[:, 2].max() < 1
    merged = Weights(adapter.merge_and_unload())
    assert apart == pytest.approx(concepts.compare(base, merged, found), abs=1e-6)


def test_few_vectors_are_confirmed_between_texts_of_one_kind(placed, samples_of):
    model = tiny.model(intermediate_size=64)
    found = concepts.candidates(Weights(model), {40: 1.0}, 40)
    with placed(model) as context:
        rises = concepts.loss_rises(context, found, samples_of("forget", 24))
    rng = np.random.default_rng(0)
    splits = [np.split(rng.permutation(own), 2) for own in rises for _ in range(10)]
    assert np.mean([concepts.is_confirmed(*halves) for halves in splits]) < 0.07
    assert all(concepts.is_confirmed(a + 9 * np.abs(a).max(), b) for a, b in splits[::10])


@pytest.mark.parametrize("architecture", ["mamba", "mixtral", "opt"])
def test_a_model_without_such_vectors_is_refused(architecture):
    with pytest.raises(InputError, match="needs dense feed-forward layers"):
        concepts.down_projections(tiny.model(architecture, **tiny.ARCHITECTURES[architecture][0]))
