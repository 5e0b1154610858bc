"""A mixture's stacked experts, with one gradient for the stack.

transformers' eager loop indexes the stack once for each expert, and autograd then makes a gradient
of the whole stack for each. Its grouped kernel has no second derivative.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.integrations.moe import ExpertsInterface

EXPERTS = "llm_triage_sorted"


def sorted_experts(experts: Any, states: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
    """Σ share · expert(x), for `states` [T, d] and each token's k `chosen` experts [T, k]."""
    ids, order = chosen.flatten().sort(stable=True)
    counts = torch.bincount(ids, minlength=len(experts.down_proj)).tolist()

    def project(x: Tensor, name: str) -> Tensor:
        stack = getattr(experts, name)
        matrices = (stack.mT if experts.is_transposed else stack).unbind()
        pairs = zip(x.split(counts), matrices, strict=True)
        y = torch.cat([functional.linear(part, matrix) for part, matrix in pairs if len(part)])
        return y + getattr(experts, f"{name}_bias")[ids] if experts.has_bias else y

    x = states.index_select(0, order // chosen.shape[1])  # [T·k, d], by expert
    if experts.has_gate:
        x = experts._apply_gate(project(x, "gate_up_proj"))
    else:
        x = experts.act_fn(project(x, "up_proj"))
    x = project(x, "down_proj")
    if getattr(experts, "has_post_expert_norm", False):
        x = experts._apply_post_expert_norm(x, ids)
    by_token = x.index_select(0, order.argsort()).unflatten(0, chosen.shape)  # [T, k, d]
    mixed: Tensor = (by_token * shares[..., None]).sum(1)
    return mixed.to(states.dtype)


ExpertsInterface.register(EXPERTS, sorted_experts)
