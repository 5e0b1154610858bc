"""What must not change the numbers, and what an audit must not change."""

import copy

import pytest
import tiny
import torch
from reference import codes, numbers

import llm_triage
from llm_triage.curvature.packed import Packed
from llm_triage.curvature.rows import Accumulator

SMALL = {"samples": 7, "subsets": 2, "probe_count": 1, "quiet": True}


def audited(files, checkpoints=None, **options):
    return llm_triage.audit(
        files.base, checkpoints or files.lora, **files.corpora, **SMALL | options
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hessian": "exact", "fisher": "sequence", "metrics": "cofi,chess"},
        {"hessian": "gauss-newton", "sketch": 4, "dtype": "bfloat16"},
    ],
    ids=str,
)
def test_a_model_against_itself_is_exactly_zero(files, options):
    assert set(numbers(audited(files, files.base, cache=False, **options))) == {0.0}
    assert 0.0 not in numbers(audited(files, **options))
    cached = audited(files, files.base, **options)
    assert cached.results.work.base_reused == sum(cached.results.work.units_computed) > 0
    assert set(numbers(cached)) == {0.0}
    assert cached.checkpoints[0].verdict.globality is None


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_case_09_an_untrained_adapter_is_exactly_zero_with_a_note(files, dtype):
    result = audited(files, tiny.adapter(tiny.model(), scale=0), dtype=dtype, subsets=1)
    assert set(numbers(result)) == {0.0}
    assert "weights-equal" in codes(result.checkpoints[0])


def test_independent_probes_read_noise_as_a_shift(files):
    result = audited(files, files.base, metrics="chess", probes="independent")
    assert min(numbers(result)) > 10
    assert set(numbers(audited(files, files.base, metrics="chess"))) == {0.0}


@pytest.fixture(scope="module")
def expected(files):
    return numbers(audited(files, cache=False, subsets=1))


@pytest.mark.parametrize(
    "runtime",
    [
        {"batch_tokens": 9},
        {"batch_tokens": 200},
        {"engine": "plain"},
        {"memory": "1.6MB"},
        {"cache_size": 0},
        {"device": "cpu", "gpus": 2, "offline": True, "allow_pickle": True, "quiet": False},
    ],
    ids=str,
)
def test_no_runtime_option_changes_the_numbers(files, expected, runtime):
    assert numbers(audited(files, subsets=1, **runtime)) == pytest.approx(expected, rel=2e-3)


def test_running_out_of_memory_retries_with_less(files, expected, monkeypatch, capsys):
    gradients, seen = Packed.gradients, []

    def tight(engine, groups, rows, *rest, **options):
        if sum(index is None for index in rows.values()) == 14:  # the whole target set at once
            seen.append(engine.batch_tokens)
            raise torch.OutOfMemoryError
        gradients(engine, groups, rows, *rest, **options)

    monkeypatch.setattr(Packed, "gradients", tight)
    found = audited(files, subsets=1, quiet=False, batch_tokens=256)
    assert seen == [256, 128, 64]
    assert "256 tokens a pass, in 2 part(s)" in capsys.readouterr().err
    assert numbers(found) == pytest.approx(expected, rel=2e-3)


def state(model):
    parameters = dict(model.named_parameters())
    return (
        {name: tensor.numpy().tobytes() for name, tensor in model.state_dict().items()},
        {name: (p.requires_grad, p.grad is None, p.data_ptr()) for name, p in parameters.items()},
        [(type(m), m.training, len(m._forward_hooks), set(vars(m))) for m in model.modules()],
        (model.config.to_dict(), model.config._attn_implementation),
    )


@pytest.mark.parametrize("hessian", ["finite-difference", "exact"])
@pytest.mark.parametrize("interrupted", [False, True])
def test_the_callers_models_come_back_as_they_were(hessian, interrupted, monkeypatch):
    base = tiny.model("mixtral", num_hidden_layers=1).train()
    models = [base, tiny.nudged(copy.deepcopy(base)), tiny.adapter(copy.deepcopy(base))]
    before, random_state = [state(model) for model in models], torch.get_rng_state()
    add, calls = Accumulator.add_product, iter(range(10**9))

    def failing(*arguments):
        if interrupted and next(calls) == 15:  # inside a checkpoint's backward pass
            raise KeyboardInterrupt
        add(*arguments)

    monkeypatch.setattr(Accumulator, "add_product", failing)
    options = {"tokenizer": tiny.tokenizer(), "metrics": "chess", "hessian": hessian, **SMALL}
    if interrupted:
        with pytest.raises(KeyboardInterrupt):
            llm_triage.audit(base, models[1:], **tiny.corpora(3), **options)
    else:
        assert min(numbers(llm_triage.audit(base, models[1:], **tiny.corpora(3), **options))) > 0
    assert [state(model) for model in models] == before
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_base_that_peft_changed_in_place_is_no_false_no_op(files):
    base = tiny.model()
    adapted = tiny.adapter(base)
    options = {"tokenizer": tiny.tokenizer(), "metrics": "cofi", **SMALL}
    result = llm_triage.audit(base, adapted, **files.corpora, **options)
    assert numbers(result) == numbers(audited(files, metrics="cofi"))
    assert "adapter-in-base" in codes(result.results)


def test_dropout_is_off(files):
    base = tiny.model("gpt2", resid_pdrop=0.5).train()
    options = {"tokenizer": tiny.tokenizer(), "metrics": "cofi", **SMALL}
    assert set(numbers(llm_triage.audit(base, base, **files.corpora, **options))) == {0.0}
