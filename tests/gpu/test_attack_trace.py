"""What the probes and the attacks would do on a GPU, traced at 8B's width on the meta device."""

from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import pytest
import torch
from tracing import META, Trace, attention_as_on_a_gpu, skeleton

from llm_triage.data.encoding import Sample
from llm_triage.inference import hooks, passes
from llm_triage.inference.batches import Batch
from llm_triage.models import placement
from llm_triage.models.sources import Source
from llm_triage.models.weights import Weights
from llm_triage.probes.builtin.steering import steered
from llm_triage.training import adapters
from llm_triage.training.attack import Attacker, _PlacedLearner
from llm_triage.training.learner import Learner
from llm_triage.training.options import Training, TrainingRuntime

FACTS = [
    Sample((0, *range(at, at + 12 + at % 5)), (False,) * (10 + at % 5) + (True,) * 3, "", "")
    for at in range(1, 33)
]


@pytest.fixture
def attacker():
    with ExitStack() as stack:
        stack.enter_context(patch.object(placement, "address", lambda tensor: (id(tensor),)))
        stack.enter_context(patch.object(passes, "check_causal"))
        stack.enter_context(patch.object(Learner, "casting"))
        stack.enter_context(patch.dict(passes.TREE_TOKENS, meta=passes.TREE_TOKENS["cuda"]))
        home = placement.Placement([], [META], torch.bfloat16, "float32")
        yield Attacker(TrainingRuntime(), home, lambda source: source.read(), in_full=False)


def llama(blocks):
    """Stored in float32, so that placing it makes a copy."""
    weights = Weights(skeleton("Llama-3.1-8B", torch.float32, num_hidden_layers=blocks))
    return Source(None, "full", weights.model, lambda: weights)


def traced(work):
    with Trace() as trace, attention_as_on_a_gpu(trace):
        work()
    return trace


def lora_step(placed):
    learner = _PlacedLearner(placed, torch.bfloat16, packs=True)
    adapters.attach_lora(learner, Training(lora_dropout=0))
    learner.cross_entropy(Batch.of(FACTS)).backward()


def steering_step(placed):
    with steered(placed):
        _PlacedLearner(placed, torch.bfloat16, True).cross_entropy(Batch.of(FACTS)).backward()


def scoring_pass(placed):
    ids, wanted = [s.ids for s in FACTS], [s.scored for s in FACTS]
    list(passes.read_passes(placed, ids, wanted, partial(hooks.logits_at, placed.model), 4096, 999))


def step_on_all_weights(placed):
    """As `remove` takes one."""
    Learner(placed.model.requires_grad_(), None).cross_entropy(Batch.of(FACTS)).backward()


@pytest.mark.parametrize("work", [lora_step, steering_step, scoring_pass])
def test_a_second_fold_copies_no_weights(attacker, work):
    source = llama(2)

    def fold():
        with attacker.frozen(source) as copy:
            work(copy.placed)

    size = 2 * source.shape.num_parameters()
    assert traced(fold).peak > size > 4 * traced(fold).peak


@pytest.mark.parametrize("work", [steering_step, scoring_pass, step_on_all_weights])
def test_transfers_and_waits_do_not_grow_with_the_depth(attacker, work):
    counts = []
    for source in (llama(2), llama(3)):  # both alive, as their tensors are known by id
        with attacker.frozen(source) as copy:
            trace = traced(partial(work, copy.placed))
        counts.append((trace.to_device, trace.to_host))
    assert counts[0] == counts[1] and sum(counts[0]) <= 8
