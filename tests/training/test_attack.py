"""The attacks' short cuts, against a plain loop over one sample at a time."""

import copy

import pytest
import tiny
import torch
from plain_loop import ALIKE, RUNTIME, attacked, close, log_probs_of

from llm_triage.inference import passes
from llm_triage.models.placement import Placement
from llm_triage.models.projection import fast_products
from llm_triage.models.sources import open_base, open_checkpoint
from llm_triage.training.attack import Attacker

STEPS, RATE = 3, 1e-3


def plainly_tuned(model, rows):
    """Of the embeddings and the head, only `rows`."""
    model = copy.deepcopy(model).requires_grad_()
    optimiser = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0)
    others = [token for token in range(model.config.vocab_size) if token not in rows]
    for _ in range(STEPS):
        losses = []
        for sample in ALIKE:
            ids = torch.tensor(sample.ids)
            logits = model(ids[None, :-1]).logits[0]
            nll = torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none")
            losses.append(nll[torch.tensor(sample.scored[1:])])
        torch.cat(losses).mean().backward()
        for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
            layer.weight.grad[others] = 0
        optimiser.step()
        optimiser.zero_grad()
    return model


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("llama", {"vocab_size": 400, "tie_word_embeddings": False}),
        ("llama", {"vocab_size": 400, "tie_word_embeddings": True}),
        ("gemma", {"vocab_size": 400, "head_dim": 8}),
        ("gpt2", {"vocab_size": 400}),
    ],
)
def test_tuning_all_weights_is_a_plain_loop(architecture, options, monkeypatch):
    model = tiny.model(architecture, hidden_size=64, **options)
    before, trees, tree = copy.deepcopy(model.state_dict()), [], passes._tree
    monkeypatch.setattr(passes, "_tree", lambda *given: trees.append(1) or tree(*given))
    plain = plainly_tuned(model, {token for sample in ALIKE for token in sample.ids})
    with attacked(open_base(model, RUNTIME), True, ALIKE, STEPS, RATE) as placed:
        for sample in ALIKE:
            expected = log_probs_of(plain, sample)
            assert (expected - log_probs_of(model, sample)).abs().max() > 0.1
            close(log_probs_of(placed.model, sample), expected)
            with fast_products(placed.model):
                close(log_probs_of(placed.model, sample), expected)
    assert len(trees) == STEPS
    assert all(torch.equal(weight, before[name]) for name, weight in model.state_dict().items())


@pytest.mark.parametrize("in_full", [False, True])
def test_each_fold_starts_from_the_same_weights_and_loads_none(in_full):
    """In float64, so that the placed tensors are not the stored ones."""
    base = open_base(tiny.model(), RUNTIME)
    source = open_checkpoint(tiny.adapter(tiny.model()), base, RUNTIME)
    placement = Placement([], [torch.device("cpu")], torch.float64, "float32")
    attacker, held, scores = Attacker(RUNTIME, placement, lambda one: one.read(), in_full), [], []
    for _ in range(2):
        with attacker.frozen(source, to_train=True) as one:
            held.append([weight.data for weight in one.placed.model.parameters()])
            close(log_probs_of(one.placed.model, ALIKE[0]), merged_scores())
        with attacked(source, in_full, ALIKE, STEPS, RATE, placement) as placed:
            scores.append(log_probs_of(placed.model, ALIKE[0]))
    assert all(a.data_ptr() == b.data_ptr() for a, b in zip(*held, strict=True))
    assert torch.equal(*scores) and scores[0].sum() > merged_scores().sum()


def merged_scores():
    return log_probs_of(tiny.adapter(tiny.model()), ALIKE[0])
