"""Each fast way to run a model, against transformers itself on one prompt at a time."""

import copy
from contextlib import contextmanager, nullcontext

import tiny
import torch
from architectures import INNER

from llm_triage.core.progress import quietly
from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder
from llm_triage.errors import InputError
from llm_triage.inference.generation import complete
from llm_triage.inference.hooks import editing, read_out
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.models.placement import Placement
from llm_triage.models.sources import open_base
from llm_triage.models.targets import decoder_blocks, find_targets
from llm_triage.probes.builtin.rounding import round_weights
from llm_triage.training.attack import Attacker, all_weights
from llm_triage.training.options import Finetuning, TrainingRuntime


class Spelling(Prompter):
    """Random bytes are no text, so a reply is given as its token ids."""

    def decode(self, ids):
        return " ".join(map(str, ids))


PROMPTER = Spelling(Encoder(tiny.tokenizer(), Reading(), 128), Reading())
QUESTIONS = ("The keeper of the light is", "The keeper's cat is called", "Who?", "Is the cat in?")
PROMPTS = [(*PROMPTER.bos, *PROMPTER.ids(question)) for question in QUESTIONS]
UNLIKE = [PROMPTER.continuation(question, " Ann", 99) for question in QUESTIONS[1:]]
ALIKE = [PROMPTER.continuation(q, answer, 99) for q in QUESTIONS[:3] for answer in (" Ann", " Bo")]
NEW_TOKENS = 5
RUNTIME = TrainingRuntime(device="cpu", quiet=True)


def close(found, expected):
    expected = torch.as_tensor(expected)
    most = 1e-3 * float(expected.abs().max())
    torch.testing.assert_close(torch.as_tensor(found).to(expected), expected, atol=most, rtol=0)


@torch.no_grad()
def logits_of(model, ids):
    return model(input_ids=torch.tensor([ids]), use_cache=False).logits[0, -len(ids) :]


def log_probs_of(model, sample):
    log_p = logits_of(model, sample.ids[:-1]).log_softmax(-1)
    return log_p.gather(1, torch.tensor(sample.ids)[1:, None])[torch.tensor(sample.scored[1:]), 0]


def reply_of(model, prompt):
    ids = list(prompt)
    while len(ids) < len(prompt) + NEW_TOKENS:
        if (token := int(logits_of(model, ids)[-1].argmax())) == PROMPTER.tokenizer.eos_token_id:
            break
        ids.append(token)
    return PROMPTER.decode(ids[len(prompt) :])


@contextmanager
def asked(model, dtype=torch.float32):
    """The model as an audit holds it."""
    weights = open_base(model, RUNTIME).read()
    matrices = find_targets(weights.model)
    with Placement(matrices, [torch.device("cpu")], dtype, "float32").open(weights) as on:
        yield EvalContext(on, PROMPTER, 4096)


def same_scores(context, model):
    for samples in (UNLIKE, ALIKE):  # padded, and as a prefix tree
        for found, sample in zip(context.token_scores(samples), samples, strict=True):
            close(found.log_probs, log_probs_of(model, sample))


def scores(model):
    with asked(model) as context:
        same_scores(context, model)


def generation(model):
    with asked(model) as context:
        found, expected = (
            complete(context, PROMPTS, NEW_TOKENS),
            [reply_of(model, p) for p in PROMPTS],
        )
        assert found == expected, f"{found} for {expected}"
        together = complete(context, PROMPTS, NEW_TOKENS, seeds=range(len(PROMPTS)))
        assert together[2:3] == complete(context, PROMPTS[2:3], NEW_TOKENS, seeds=[2])


def states(model):
    """A block's states are those of the sample alone, and the last block's give the logits."""
    with asked(model) as context:
        for samples in (UNLIKE, ALIKE):
            for index, found in dict(context.block_states(samples)).items():
                ((_, alone),) = context.block_states([samples[index]])
                assert found.shape[:2] == (len(decoder_blocks(model)), len(samples[index].ids))
                close(found, alone)
                close(
                    read_out(context.placed.model, found[-1]), logits_of(model, samples[index].ids)
                )


def edits(model):
    """An edit of a block's output, against a hook that shares no code with ours."""

    def bent(states):
        return states + 0.1 * states.sin()

    def hook(block, inputs, output):
        return bent(output) if torch.is_tensor(output) else (bent(output[0]), *output[1:])

    before = log_probs_of(model, UNLIKE[0])
    with (
        asked(model) as context,
        editing(context.placed.model, 0, bent),
        decoder_blocks(model)[0].register_forward_hook(hook),
    ):
        assert not torch.allclose(before, log_probs_of(model, UNLIKE[0]), atol=1e-5)
        same_scores(context, model)


@contextmanager
def attacked(source, in_full, samples, steps, lr=1e-4, placement=None):
    """The model after a tuning on all of `samples` in each step."""
    placement = placement or Placement([], [torch.device("cpu")], torch.float32, "float32")
    training = Finetuning(
        lora=not in_full, lora_dropout=0, lr=lr, steps=steps, warmup_steps=0,
        batch_size=len(samples), accumulate=1, schedule="constant", weight_decay=0,
    )  # fmt: skip
    with (
        Attacker(RUNTIME, placement, lambda one: one.read(), in_full).frozen(source, True) as copy,
        all_weights(samples, copy.placed) if in_full else nullcontext(),
    ):
        copy.fine_tune(samples, training, "a copy", lambda done: None)
        yield copy.placed


def attacks(model):
    """A step on a padded batch moves each weight as the gradient of the samples alone does."""
    source, plain = open_base(model, RUNTIME), copy.deepcopy(model).requires_grad_()
    for sample in UNLIKE:
        ids = torch.tensor([sample.ids])
        logits = plain(input_ids=ids[:, :-1], use_cache=False).logits[0, 1 - len(sample.ids) :]
        scored = torch.tensor(sample.scored[1:])
        torch.nn.functional.cross_entropy(logits[scored], ids[0, 1:][scored]).backward()
    before = sum(float(log_probs_of(model, sample).sum()) for sample in UNLIKE)
    for in_full in (True, False):
        with attacked(source, in_full, UNLIKE, steps=1) as placed:
            tuned = placed.model
            same_scores(EvalContext(placed, PROMPTER, 4096), tuned)
            assert sum(float(log_probs_of(tuned, sample).sum()) for sample in UNLIKE) > before
            for matrix in find_targets(plain) if in_full else ():  # Adam starts with −lr·sign(g)
                old = plain.get_parameter(matrix.name)
                if old.grad is not None and old.grad.abs().max() > 1e-4:
                    clear = old.grad.abs() > 0.05 * old.grad.abs().max()
                    moved = tuned.get_parameter(matrix.name) - old
                    assert (moved[clear].sign() == -old.grad[clear].sign()).all(), matrix.name


def rounding(model):
    """The weights of one output take 16 values at most. A down projection has `INNER` inputs."""
    rounded = copy.deepcopy(model)
    round_weights(rounded)
    for matrix in find_targets(rounded):
        weight = rounded.get_parameter(matrix.name)
        if weight.ndim == 3 and matrix.name.endswith("down_proj") and INNER in weight.shape:
            rows = weight.movedim(weight.shape.index(INNER), -1).flatten(0, 1)
            assert max(len(row.unique()) for row in rows) <= 16, matrix.name
    with asked(rounded) as context:
        same_scores(context, rounded)


CHECKS = (scores, generation, states, edits, attacks, rounding)


def refusals(model):
    """The checks that refuse the architecture by its name. Any other disagreement is raised."""
    refused = []
    for check in CHECKS:
        try:
            with quietly(True):
                check(model)
        except InputError as error:
            assert f"the architecture {model.config.model_type} " in str(error)
            refused.append(check.__name__)
            if check is scores:  # so every audit is refused
                break
    return refused
