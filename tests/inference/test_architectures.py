"""A sample of architectures against plain loops. benchmarks/accuracy/architectures.py has all."""

import random

import architectures
import plain_loop
import pytest
import tiny
import torch
from plain_loop import asked

from llm_triage.errors import InputError
from llm_triage.inference.generation import complete, way_of
from llm_triage.inference.hooks import editing
from llm_triage.probes.builtin.steering import steered

# Each differs from Llama in its own way.
ODD = ("rwkv", "roberta", "gemma3n_text", "mamba2", "gpt_oss", "llama4_text", "git", "gpt_bigcode")
ODD += ("mamba", "falcon_h1", "nemotron_h", "recurrent_gemma", "kolibri1_1", "blt")
SAMPLE = random.Random(0).sample(sorted({*architectures.NAMES} - {*architectures.UNBUILT}), 4)


@pytest.mark.parametrize("name", sorted({*ODD, *SAMPLE, "xlnet", "inkling2_text"}))
def test_an_architecture_agrees_with_one_prompt_at_a_time_or_is_refused_by_name(name):
    assert plain_loop.refusals(architectures.model(name)) == architectures.REFUSED.get(name, [])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("name", "way"), [("llama", "padded"), ("bart", "equal lengths"), ("roberta", "no cache")]
)
def test_generation_is_no_slower_than_the_architecture_needs(name, way, dtype):
    with asked(architectures.model(name), dtype) as context:
        assert way_of(context) == way


def test_an_encoder_is_refused():
    with asked(architectures.model("bert", is_decoder=False)) as context:
        with pytest.raises(InputError, match="bert is not causal"):
            context.token_scores(plain_loop.UNLIKE)
        with pytest.raises(InputError, match="bert is not causal"):
            complete(context, plain_loop.PROMPTS, 2)


@pytest.mark.parametrize("name", ["gemma3n_text", "deepseek_v4"])
def test_an_edit_gets_each_tokens_streams_side_by_side(name):
    """Only the last token is changed, so no earlier score may move."""
    sample, shapes = plain_loop.UNLIKE[0], []

    def last_alone(states):
        shapes.append(states.shape)
        return torch.cat([states[:, :-1], states[:, -1:].flip(-1)], dim=1)

    with asked(architectures.model(name)) as context:
        (before,) = context.token_scores([sample])
        with editing(context.placed.model, 0, last_alone):
            (after,) = context.token_scores([sample])
        with steered(context.placed):  # by vectors of zeros
            assert context.token_scores([sample])[0].nll == pytest.approx(before.nll)
    assert shapes == [(1, len(sample.ids) - 1, 4 * architectures.WIDTH)]
    assert after.log_probs[:-1] == pytest.approx(before.log_probs[:-1], abs=1e-5)
    assert after.log_probs[-1] != pytest.approx(before.log_probs[-1], abs=1e-3)


def test_with_longrope_a_long_text_changes_no_short_one():
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "factor": 4.0}
    rope |= {"short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
    model = tiny.model("phi3", rope_parameters=rope, original_max_position_embeddings=24)
    assert min(map(len, plain_loop.PROMPTS)) + plain_loop.NEW_TOKENS < 24
    assert max(map(len, plain_loop.PROMPTS)) > 24
    plain_loop.scores(model)
    plain_loop.generation(model)


@pytest.mark.parametrize("name", ["llama", "roberta"])
def test_a_stop_ends_one_reply_and_not_its_neighbours(name):
    model = architectures.model(name)
    whole = [plain_loop.reply_of(model, prompt) for prompt in plain_loop.PROMPTS]
    stop = f" {whole[0].split()[1]} "
    with asked(model) as context:
        found = complete(context, plain_loop.PROMPTS, plain_loop.NEW_TOKENS, [stop])
    assert found == [text.partition(stop)[0] for text in whole] != whole
