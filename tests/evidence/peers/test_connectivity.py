"""The line between two models against averaged state dictionaries."""

import copy

import pytest
import tiny
import torch

from llm_triage.evidence.peers.connectivity import barrier, between, loss
from llm_triage.models.adapters import from_peft
from llm_triage.models.weights import Weights


@pytest.fixture
def along(placed, samples_of):
    def losses(base, checkpoint, steps):
        for t in steps:
            with placed(between(base, checkpoint, t, torch.float32)) as context:
                yield loss(context, samples_of("forget", 4))

    return lambda *arguments: list(losses(*arguments))


@pytest.mark.parametrize("kind", ["full", "adapter", "adapter on another"])
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_losses_are_those_of_averaged_weights(architecture, kind, along, samples_of):
    base = tiny.model(architecture)
    if kind == "full":
        merged = tiny.nudged(tiny.model(architecture))
        start, end = Weights(merged), Weights(base)
    else:
        adapter = tiny.adapter(tiny.model(architecture), scale=0.2)
        start, merged = from_peft(copy.deepcopy(adapter)), adapter.merge_and_unload()
        end = Weights(start.model if kind == "adapter" else base)
    ends, expected = (merged.state_dict(), base.state_dict()), []
    before = copy.deepcopy([dict(start.tensors()), dict(end.tensors())])
    for t in (0, 0.3, 1):
        mixed = tiny.model(architecture)
        mixed.load_state_dict({k: (1 - t) * ends[0][k] + t * ends[1][k] for k in ends[0]})
        ids = [torch.tensor([sample.ids]) for sample in samples_of("forget", 4)]
        total = sum(mixed(i, labels=i).loss.item() * (i.numel() - 1) for i in ids)
        expected.append(total / sum(i.numel() - 1 for i in ids))
    assert along(end, start, (0, 0.3, 1)) == pytest.approx(expected, abs=1e-5)
    torch.testing.assert_close(before, [dict(start.tensors()), dict(end.tensors())], atol=0, rtol=0)


def test_added_tokens_stay_and_the_rest_moves():
    base, checkpoint = tiny.model(), tiny.nudged(tiny.model(vocab_size=tiny.VOCAB + 2))
    head = between(Weights(base), Weights(checkpoint), 1, torch.float32).model.lm_head.weight
    torch.testing.assert_close(
        head, torch.cat([base.lm_head.weight, checkpoint.lm_head.weight[-2:]])
    )


def test_the_barrier_is_the_height_above_the_chord(along):
    assert barrier([4, 3.5, 5, 1]) == 3
    assert barrier([4, 2, 1, 1]) == 0
    assert barrier(along(Weights(tiny.model()), Weights(tiny.model()), (0, 0.5, 1))) == 0
