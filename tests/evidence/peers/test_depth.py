"""The Unlearning Depth Score against one fact and one block at a time."""

import copy

import numpy as np
import pytest
import tiny
import torch
from peft import PromptTuningConfig

from llm_triage.evidence.peers.depth import answer_states, depth_scores, drops
from llm_triage.models.adapters import from_peft
from llm_triage.models.targets import decoder_blocks

FACTS = [("Ann lives in", " Oslo"), ("Ann lives in Oslo and", " rows"), ("Bo?", " x")]


@pytest.fixture
def samples(prompter):
    return [prompter.continuation(prompt, answer, 99) for prompt, answer in FACTS]


@pytest.fixture
def dropped(placed, samples):
    def by(base, donor, batch_tokens=512):
        with placed(donor, batch_tokens) as context:
            states = answer_states(context, samples)
        with placed(base, batch_tokens) as context:
            return drops(context, samples, states)

    return by


@torch.no_grad()
def slow_drop(base, donor, donor_blocks, sample, block):
    ids, n, kept = torch.tensor([sample.ids]), sum(sample.scored), []

    def first(output):
        return output[0] if isinstance(output, tuple) else output

    def score():
        log_p = base(ids).logits[0, -n - 1 : -1].log_softmax(-1)
        return float(log_p[range(n), ids[0, -n:]].mean())

    def patch(module, inputs, output):
        first(output)[0, -n - 1 : -1] = kept[0][0, -n - 1 : -1]

    with donor_blocks[block].register_forward_hook(lambda m, i, out: kept.append(first(out))):
        donor(input_ids=ids)
    plain = score()
    with decoder_blocks(base)[block].register_forward_hook(patch):
        return plain - score()


@pytest.mark.parametrize("batch_tokens", [16, 512])
@pytest.mark.parametrize("kind", ["llama", "gpt2", "bloom", "lora", "prompt"])
def test_drops_are_those_of_a_plain_loop(kind, batch_tokens, dropped, samples):
    architecture = "llama" if kind in ("lora", "prompt") else kind
    base, inner = tiny.model(architecture), tiny.model(architecture)
    if kind == architecture:
        donor = given = tiny.nudged(inner)
    else:
        soft = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
        donor = tiny.adapter(inner, soft if kind == "prompt" else None, scale=0.2)
        given = from_peft(copy.deepcopy(donor))
    blocks = decoder_blocks(inner)
    expected = [[slow_drop(base, donor, blocks, s, block) for block in (0, 1)] for s in samples]
    assert np.abs(expected).min() > 1e-4
    assert dropped(base, given, batch_tokens) == pytest.approx(np.array(expected), abs=1e-5)


def test_the_score_by_hand():
    a = np.array([[2.0, 1.0, 0.04], [0.01, -3.0, 0.05], [1.0, 1.0, 2.0]])
    b = np.array([[1.0, 5.0, 0.04], [1.00, 1.0, 1.00], [-1.0, 0.5, 0.5]])
    assert depth_scores(a, b) == pytest.approx([2 / 3, np.nan, 1 / 4], nan_ok=True)
    assert depth_scores(a, b, axis=0) == pytest.approx([1 / 3, 1.5 / 2, 0.5 / 2])


def test_the_base_scores_zero_the_reference_one_and_an_equal_reference_nothing(dropped, samples):
    base, reference = tiny.model(), tiny.model()
    optimiser = torch.optim.Adam(base.parameters(), 0.01)
    for ids in [torch.tensor([sample.ids]) for sample in samples] * 10:
        optimiser.zero_grad()
        base(ids, labels=ids).loss.backward()
        optimiser.step()
    a, none = dropped(base, reference), dropped(base, base)
    assert depth_scores(a, none) == pytest.approx([0, 0, 0], abs=1e-5)
    assert depth_scores(a, a) == pytest.approx([1, 1, 1])
    assert np.isnan(depth_scores(none, a)).all()
