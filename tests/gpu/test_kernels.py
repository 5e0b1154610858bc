"""The code that only a GPU takes, run on the CPU against the obvious way."""

import pytest
import tiny
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from reference import staged

from llm_triage.curvature import noise
from llm_triage.curvature.attention import Segments, in_one_call, most_padding, one_by_one
from llm_triage.models import matmul
from llm_triage.models.devices import is_out_of_memory
from llm_triage.models.matmul import product


@given(st.lists(st.integers(1, 150), min_size=1, max_size=6), st.sampled_from([1, 2]))
@example([128, 128], 1)
def test_one_attention_call_is_each_samples_own_attention(lengths, key_heads):
    torch.manual_seed(0)
    shapes = [(1, heads, sum(lengths), 4) for heads in (2, key_heads, key_heads)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    segments = Segments(lengths)
    outputs = [attend(*inputs, segments, 0.3) for attend in (in_one_call, one_by_one)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), inputs) for y in outputs))
    assert (len(segments.rows) - 1) * segments.width <= most_padding(lengths) * sum(lengths)


def test_labels_drawn_in_blocks_follow_the_model_however_they_are_chunked(monkeypatch):
    monkeypatch.setitem(noise.TOKENS_A_SEED, "cpu", 128)
    chances, labels = torch.tensor([0.6, 0.3, 0.1]), noise.LabelNoise("seed", 3, start=50)
    log_probs = chances.log().expand(3000, 3)
    whole = labels.draw(log_probs, 0)
    chunks = [labels.draw(log_probs[at : at + 77], at) for at in range(0, 3000, 77)]
    assert torch.equal(whole, torch.cat(chunks))
    torch.testing.assert_close(whole.bincount() / 3000, chances, atol=0.03, rtol=0)


@pytest.mark.parametrize("architecture", ["mixtral", "gpt_oss"])
def test_sorted_experts_are_the_eager_ones(architecture):
    model = tiny.model(architecture, num_local_experts=6, num_experts_per_tok=2, head_dim=8)
    model = tiny.nudged(model)  # biases start at 0
    model.config._experts_implementation = "eager"
    ids, names = (
        torch.arange(2, 5)[None],
        [n for n, _ in model.named_parameters() if "experts" in n],
    )
    with staged(model, torch.float32) as placed:
        found = []
        for own in (model, placed.model):
            weights = [own.get_parameter(name).requires_grad_() for name in names]
            loss = own(ids, labels=ids).loss
            found.append((loss, torch.autograd.grad(loss, weights)))
        torch.testing.assert_close(*found)


def test_a_bfloat16_product_is_rounded_once():
    x, weight, bias = (torch.randn(shape).bfloat16() for shape in ((5, 64), (7, 64), (7,)))
    exact = x.double() @ weight.double().T + bias.double()
    torch.testing.assert_close(product(x, weight, bias), exact.bfloat16())


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (torch.AcceleratorError("CUDA error: out of memory"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"), True),
        (torch.AcceleratorError("CUDA error: device-side assert triggered"), False),
    ],
)
def test_cudas_own_failures_to_allocate_are_recognised(error, expected):
    assert is_out_of_memory(error) == expected


def test_a_widened_product_has_the_derivatives_of_a_plain_one(monkeypatch):
    monkeypatch.setattr(matmul, "_lacks_kernel", lambda x: True)
    monkeypatch.setattr(matmul, "product", lambda x, w, b: x @ w.T + (0 if b is None else b))
    inputs = [torch.randn(s, dtype=torch.float64).requires_grad_() for s in ((3, 4), (2, 4), (2,))]
    assert torch.autograd.gradcheck(matmul.differentiable_product, inputs)
    assert torch.autograd.gradgradcheck(matmul.differentiable_product, inputs)
