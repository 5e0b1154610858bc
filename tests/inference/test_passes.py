"""Batches, prefix trees and hooks against one sequence at a time."""

import pytest
import tiny
import torch
from peft import PrefixTuningConfig, PromptEncoderConfig, PromptTuningConfig

from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder
from llm_triage.inference.hooks import editing
from llm_triage.inference.passes import check_causal
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.models.placement import Placement
from llm_triage.models.targets import decoder_blocks, find_targets
from llm_triage.models.weights import Weights

PROMPTS = {"prompt": PromptTuningConfig, "prefix": PrefixTuningConfig, "p": PromptEncoderConfig}
NO_TREE = ("mistral window", "bloom", "falcon", "mamba", "lfm2")
PROMPTER = Prompter(Encoder(tiny.tokenizer(), Reading(), 128), Reading())
SAMPLES = [
    PROMPTER.continuation(prompt, answer, 99)
    for prompt in ("The keeper of the light is", "The keeper's cat is called", "Who?")
    for answer in (" Ann", " Anna Lee", " Bo", " Bo")
]


@pytest.fixture(
    params=[*tiny.ARCHITECTURES, "lfm2", *(f"{a} {p}" for a in ("llama", "gpt2") for p in PROMPTS)]
)
def placed(request):
    name, _, variant = request.param.partition(" ")
    settings = tiny.ARCHITECTURES.get(request.param, [{}])[0]
    if name == "lfm2":
        settings = {"layer_types": ["conv", "full_attention"]}
    weights = Weights(model := tiny.model(name, **settings))
    if variant in PROMPTS:
        wrapped = tiny.adapter(model, PROMPTS[variant](task_type="CAUSAL_LM", num_virtual_tokens=3))
        weights = Weights(model, prompted=wrapped, virtual_tokens=3)
    placement = Placement(find_targets(model), [torch.device("cpu")], torch.float32, "float32")
    with placement.open(weights) as placed:
        placed.name = request.param
        yield placed


@torch.no_grad()
def alone(placed, sample):
    """The scored tokens' log-probabilities, and each block's output."""
    states, ids = [], torch.tensor([sample.ids])

    def keep(block, inputs, output):
        states.append((output[0] if isinstance(output, tuple) else output)[0, -ids.shape[1] :])

    hooks = [block.register_forward_hook(keep) for block in decoder_blocks(placed.model)]
    logits = placed.runner(input_ids=ids, attention_mask=torch.ones_like(ids)).logits
    for hook in hooks:
        hook.remove()
    log_p = logits[0, -ids.shape[1] : -1].log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0]
    return log_p[torch.tensor(sample.scored[1:])].numpy(), torch.stack(states)


def test_scores_and_states_are_those_of_each_sample_alone(placed):
    expected = [alone(placed, sample) for sample in SAMPLES]
    for batch_tokens in (40, 4096):
        context = EvalContext(placed, PROMPTER, batch_tokens)
        states = dict(context.block_states(SAMPLES))
        for index, scores in enumerate(context.token_scores(SAMPLES)):
            assert scores.log_probs == pytest.approx(expected[index][0], abs=1e-4)
            torch.testing.assert_close(states[index], expected[index][1], atol=1e-4, rtol=1e-4)


def test_a_shared_prefix_runs_once_where_the_architecture_allows(placed):
    seen = []
    embedding = placed.model.get_input_embeddings()
    check_causal(placed.model)  # its one pass is not counted
    with embedding.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numel())):
        EvalContext(placed, PROMPTER, 4096).token_scores(SAMPLES)
    prefixes = {sample.ids[:end] for sample in SAMPLES for end in range(1, len(sample.ids))}
    assert (sum(seen) == len(prefixes)) == (placed.name not in NO_TREE)


def test_an_edit_reaches_the_scores_and_ends_with_its_context(placed):
    context = EvalContext(placed, PROMPTER, 4096)
    before = context.token_scores(SAMPLES)[1].log_probs
    with editing(placed.model, 0, lambda states: states.flip(-1)):
        edited = context.token_scores(SAMPLES)[1].log_probs
        assert edited == pytest.approx(alone(placed, SAMPLES[1])[0], abs=1e-4)
    assert edited != pytest.approx(before, abs=1e-3)
    assert (context.token_scores(SAMPLES)[1].log_probs == before).all()
