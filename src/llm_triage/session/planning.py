"""What a run asks of the devices' memory, and the plan that fits it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from transformers import PreTrainedModel

from llm_triage.core.settings import Protocol, Runtime
from llm_triage.curvature import perplexity
from llm_triage.curvature.fisher import fisher_groups
from llm_triage.curvature.hessian import hessian_groups
from llm_triage.curvature.memory import MemoryEstimate
from llm_triage.curvature.selfcheck import known_obstacle
from llm_triage.data.encoding import Sample
from llm_triage.inference.batches import tokens
from llm_triage.models.devices import context_length, wide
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
    estimator = protocol.hessian if "chess" in protocol.metrics else None
    stacked = any(not matrix.name.endswith(".weight") for matrix in matrices)
    adapters = kinds - {"full", *PROMPT_ADAPTERS}
    narrow = dtype != wide(dtype) and protocol.merge_as == "float32"
    copies = [
        bool(adapters - {"lora"} if narrow else adapters),
        estimator == "finite-difference" and (plain or stacked),
        2 * (estimator == "exact"),
    ]
    return MemoryEstimate(
        model,
        matrices,
        dtype,
        device_type,
        sample_tokens=protocol.max_length,
        group_tokens=protocol.max_length * max(protocol.group_size, 4),
        total_tokens=protocol.max_length * protocol.samples,
        sketch=protocol.sketch,
        plain=plain or estimator == "exact",
        extra_copies=sum(copies),
    )


def with_samples(
    estimate: MemoryEstimate, subsets: Sequence[list[Sample]], protocol: Protocol
) -> MemoryEstimate:
    """The estimate for the samples that were drawn, in place of full windows."""
    groups = [group for subset in subsets for group in fisher_groups(subset, protocol)]
    if "chess" in protocol.metrics:
        groups += [group for subset in subsets for group in hessian_groups(subset)]
    return replace(
        estimate,
        sample_tokens=max(len(sample.ids) for subset in subsets for sample in subset),
        group_tokens=max(map(tokens, groups)),
        total_tokens=max(map(tokens, subsets)),
    )


def already_placed(base: Source, devices: list[torch.device], dtype: torch.dtype) -> int:
    """Bytes of a loaded base that are measured where they are."""
    shared = [p for p in base.shape.parameters() if p.device == devices[0] and p.dtype == dtype]
    return sum(parameter.nbytes for parameter in shared)
