"""What the engine would do on a GPU, traced at real widths on the meta device.

The models have 3 blocks. The benchmark `memory_plan` has them at full depth, in both types.
"""

import pytest
import torch
from tracing import planned_and_traced, protocol_of, samples_of, skeleton, tracing

from llm_triage.core.settings import Protocol, Runtime
from llm_triage.curvature import traffic
from llm_triage.curvature.memory import Plan
from llm_triage.curvature.packed import Packed
from llm_triage.models.targets import find_targets
from llm_triage.session.planning import estimate_memory

BLOCKS = 3
LINES = (31, 250, 77, 12, 140, 96, 55, 201, 18)


def traced(name, estimator, dtype=torch.bfloat16, **options):
    model = skeleton(name, dtype, num_hidden_layers=BLOCKS)
    return model, *planned_and_traced(model, estimator, **options)


@pytest.mark.parametrize(
    ("name", "estimator", "options"),
    [
        ("Llama-3.2-1B", "cofi", {"dtype": torch.float32}),
        ("Llama-3.2-1B", "cofi", {"dtype": torch.float32, "path": "plain"}),
        ("Llama-3.1-8B", "cofi", {"batch_tokens": 2048}),
        ("Llama-3.1-8B", "exact", {}),
        ("Llama-3.1-8B", "finite-difference", {"path": "plain"}),
        ("Qwen3-32B", "gauss-newton-probe", {}),
        ("Qwen3-30B-A3B", "finite-difference", {}),
    ],
)
def test_the_plan_is_within_a_tenth_of_the_peak_and_never_under(name, estimator, options):
    _, plan, trace = traced(name, estimator, **options)
    assert trace.peak <= plan.bytes <= 1.1 * trace.peak
    assert not trace.mixed


def test_a_pass_of_many_samples_has_one_attention_call_a_block_and_few_copies():
    model, plan, trace = traced("Llama-3.1-8B", "gauss-newton", lengths=LINES, sketch=16)
    passes = len(trace.passes)
    assert trace.attention == {(256, False): BLOCKS * passes}  # its length, and no cuDNN
    assert trace.to_host == passes
    assert trace.to_device <= len(find_targets(model)) + 6 * passes
    assert not trace.mixed and trace.peak <= plan.bytes


@pytest.mark.parametrize("estimator", ["cofi", "finite-difference"])
def test_the_forecast_counts_the_bytes_that_are_moved(estimator):
    model, plan, trace = traced("Llama-3.1-8B", estimator)
    protocol, matrices = protocol_of(estimator), find_targets(model)
    memory = estimate_memory(model, matrices, protocol, model.dtype, "cuda", set(), Runtime())
    counted = traffic.gradients(memory, plan, memory.workloads[0], sum(trace.passes))
    assert counted.bytes == pytest.approx(trace.moved, rel=0.2)


def test_it_counts_those_of_a_forward_pass_too():
    model, protocol = skeleton("Llama-3.1-8B", torch.bfloat16, num_hidden_layers=8), Protocol()
    matrices = find_targets(model)
    memory = estimate_memory(model, matrices, protocol, model.dtype, "cuda", set(), Runtime())
    with tracing(model) as (placed, trace):
        Packed(placed, 8192).nll(samples_of([1024] * 8))
    counted = traffic.forwards(memory, Plan(1, 1, 8192, True, 0), 8192)
    assert counted.bytes == pytest.approx(trace.moved, rel=0.2)


def test_the_exact_hessians_plan_counts_attention_in_float64():
    _, plan, trace = traced("Llama-3.2-1B", "exact", torch.float64)
    assert trace.peak <= plan.bytes
