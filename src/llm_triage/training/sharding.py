"""FSDP, when `accelerate launch --use_fsdp` asks for it.

Each decoder block is sharded by itself, so a pass may stop at any block. The embeddings and the
head stay whole on every worker. All workers must make the same passes, and gather together.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from llm_triage.models.targets import decoder_blocks


def shard_count() -> int:
    asked = os.getenv("ACCELERATE_USE_FSDP", "").lower() == "true"
    return int(os.getenv("WORLD_SIZE", "1")) if asked else 1


def shard(models: Iterable[Any], device: torch.device) -> None:
    """In place. A shard's gradient is the sum over the workers."""
    mesh = init_device_mesh(device.type, (shard_count(),))
    for block in (block for model in models for block in decoder_blocks(model)):
        sharded = fully_shard(block, mesh=mesh, reshard_after_forward=True)
        sharded.set_gradient_divide_factor(1)
        sharded.set_force_sum_reduction_for_comms(True)


def is_shard(tensor: Tensor) -> bool:
    return isinstance(tensor, DTensor)


def gathered(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Whole, on the first worker's host. The others get none of the sharded ones."""
    whole = {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, DTensor):
            whole[name] = tensor
            continue
        full = tensor.full_tensor()
        if distributed.get_rank() == 0:
            whole[name] = full.cpu()
    return whole


def placed_as(tensor: Tensor, weight: Tensor) -> Tensor:
    """A copy of a whole tensor, sharded if it has the shape of a sharded `weight`."""
    tensor = tensor.to(weight.device, copy=True)
    if isinstance(weight, DTensor) and tensor.shape == weight.shape:
        return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)
    return tensor


def total_norm(gradients: list[Tensor]) -> float:
    norm = float(torch.nn.utils.get_total_norm([g for g in gradients if not is_shard(g)]))
    if shards := [g.to_local() for g in gradients if isinstance(g, DTensor)]:
        squares = torch.nn.utils.get_total_norm(shards).square()
        distributed.all_reduce(squares)
        norm = float((norm**2 + squares).sqrt())
    return norm
