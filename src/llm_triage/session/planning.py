"""What a run asks of the devices' memory, and the plan that fits it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from transformers import PreTrainedModel

from llm_triage.core.settings import Protocol, Runtime
from llm_triage.curvature import perplexity
from llm_triage.curvature.activations import Sizes
from llm_triage.curvature.attention import most_padding
from llm_triage.curvature.fisher import fisher_groups
from llm_triage.curvature.hessian import estimator_of, hessian_groups
from llm_triage.curvature.memory import MemoryEstimate, Workload
from llm_triage.curvature.selfcheck import known_obstacle
from llm_triage.data.encoding import Sample
from llm_triage.inference.batches import tokens
from llm_triage.models.devices import context_length, wide
from llm_triage.models.placement import soft_caps
from llm_triage.models.sources import Source
from llm_triage.models.targets import Matrix

PROMPT_ADAPTERS = ("prompt_tuning", "prefix_tuning", "p_tuning")


def longest_sequence(model: PreTrainedModel, protocol: Protocol) -> int:
    window = perplexity.WINDOW if "ppl" in protocol.metrics else 0
    return min(max(protocol.max_length, window), context_length(model.config))


def estimate_memory(
    model: PreTrainedModel,
    matrices: list[Matrix],
    protocol: Protocol,
    dtype: torch.dtype,
    device_type: str,
    kinds: set[str],
    runtime: Runtime,
) -> MemoryEstimate:
    """The estimate if every sample is a full window. `kinds` are the checkpoints'."""
    plain = runtime.engine == "plain" or bool(kinds & set(PROMPT_ADAPTERS))
    plain |= known_obstacle(model, longest_sequence(model, protocol)) is not None
    adapters = kinds - {"full", *PROMPT_ADAPTERS}
    narrow = dtype != wide(dtype) and protocol.merge_as == "float32"
    eager = soft_caps(model) or model.config._attn_implementation != "sdpa"
    # transformers groups the key heads, which on a GPU no fused kernel does in float32.
    eager |= device_type == "cuda" and dtype.itemsize > 2 and Sizes.of(model).grouped
    estimate = MemoryEstimate(
        model,
        matrices,
        dtype,
        device_type,
        workloads=(),
        sketch=protocol.sketch,
        plain=plain,
        eager=(plain and eager) or (device_type == "cuda" and dtype == torch.float64),
        merged=bool(adapters - {"lora"} if narrow else adapters),
    )
    length = protocol.max_length
    window = Sample((0,) * length, (False, *[True] * (length - 1)), "", "")
    return with_samples(estimate, [[window] * protocol.samples], protocol)


def with_samples(
    estimate: MemoryEstimate, subsets: Sequence[list[Sample]], protocol: Protocol
) -> MemoryEstimate:
    """The estimate for the samples that were drawn, in place of full windows."""
    grouped = {}
    if "cofi" in protocol.metrics or "chess" not in protocol.metrics or protocol.sketch > 1:
        grouped["cofi"] = [fisher_groups(subset, protocol) for subset in subsets]
    if "chess" in protocol.metrics:
        grouped[estimator_of(protocol, estimate.dtype)] = [*map(hessian_groups, subsets)]
    workloads = []
    for estimator, by_subset in grouped.items():
        groups = [group for subset in by_subset for group in subset] or subsets
        lengths = [[len(sample.ids) for sample in group] for group in groups]
        padded = estimate.plain or estimator == "exact"
        sizes = [len(own) * max(own) if padded else sum(own) for own in lengths]
        longest, padding = max(map(max, lengths)), 1.0
        if estimate.device_type == "cuda" and not padded:
            padding = most_padding([length for own in lengths for length in own])
        total = max(sum(map(tokens, subset)) for subset in by_subset)
        workloads.append(Workload(estimator, longest, (min(sizes), max(sizes)), total, padding))
    return replace(estimate, workloads=tuple(workloads))


def without_fisher(estimate: MemoryEstimate) -> MemoryEstimate:
    """The estimate for a run that accumulates no row of the target set."""
    return replace(estimate, sketch=estimate.target_size)


def already_placed(base: Source, devices: list[torch.device], dtype: torch.dtype) -> int:
    """Bytes of a loaded base that are measured where they are."""
    shared = [p for p in base.shape.parameters() if p.device == devices[0] and p.dtype == dtype]
    return sum(parameter.nbytes for parameter in shared)
