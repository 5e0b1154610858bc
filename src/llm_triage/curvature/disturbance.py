"""Seeded updates that mean nothing: one of a checkpoint's size, and one of rounding's size."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from llm_triage.curvature.noise import generator
from llm_triage.curvature.weight_change import (
    as_meant,
    difference,
    distinct_parameters,
    squared_norm,
)
from llm_triage.models.devices import wide
from llm_triage.models.targets import Matrix
from llm_triage.models.weights import Delta, Weights, set_parameter, twin

ONE_IN = 24


def random_update(
    base: Weights, checkpoint: Weights, seed: object, device: torch.device
) -> Weights:
    """θ + R. In each parameter R is Gaussian with ‖R‖ = ‖θ′ − θ‖, and has a LoRA's rank.

    Parameters outside the target set get their R too, since they move its gradients. One at a
    time is worked out on `device`, and comes to rest where the base's is.
    """
    stored = base.parameters()
    result = Weights(
        twin(base.model), dict(base.changes), quantised=base.quantised, verify=base.verify
    )
    for names, norm, rank in _updates(base, checkpoint, device):
        weight, own = stored[names[0]], base.changes.get(names[0])
        noise = _gaussian(weight, norm, rank, generator(device, seed, names[0]))
        if rank or own or names[0] in checkpoint.changes:
            right = None if noise.right is None else noise.right.to(weight.device)
            change = _together(own, Delta(noise.left.to(weight.device), right))
            result.changes |= dict.fromkeys(names, change)
            continue
        dtype = checkpoint.model.get_parameter(names[0]).dtype
        moved = _stored_like(weight.to(device), noise.left, dtype).to(weight.device)
        for name in names:
            set_parameter(result.model, name, moved)
    return result


def rounding_update(
    base: Weights,
    matrices: Sequence[Matrix],
    dtype: torch.dtype,
    seed: object,
    device: torch.device,
) -> Weights:
    """θ with its target weights disturbed by as much as rounding them to `dtype` does.

    Rounding's error has a mean square of 1/12 of a step². So has a move to the number next below
    or next above, each with a chance of 1 in 24.
    """
    stored = base.parameters()
    result = Weights(
        twin(base.model), dict(base.changes), quantised=base.quantised, verify=base.verify
    )
    for matrix in matrices:
        weight, random = stored[matrix.name].to(device, dtype), generator(device, seed, matrix.name)
        lot = torch.empty_like(weight, dtype=torch.uint8).random_(ONE_IN, generator=random)
        for number, end in enumerate((-torch.inf, torch.inf)):
            weight = torch.where(lot == number, weight.nextafter(weight.new_tensor(end)), weight)
        set_parameter(result.model, matrix.name, weight.to(stored[matrix.name].device))
    return result


def _updates(
    base: Weights, checkpoint: Weights, device: torch.device
) -> Iterator[tuple[list[str], float, int | None]]:
    """For each parameter that moved: its names (several if tied), ‖θ′ − θ‖, and a LoRA's rank."""
    before, after = base.parameters(), checkpoint.parameters()
    for names, shared in distinct_parameters(base, checkpoint):
        if shared:
            continue
        name, change = names[0], checkpoint.changes.get(names[0])
        start = as_meant(before[name].to(device), base.changes.get(name))
        if norm := _norm(difference(start, as_meant(after[name].to(device), change))):
            factors = change is not None and change.right is not None
            yield names, norm, change.left.shape[1] if change and factors else None


def _norm(tensor: Tensor) -> float:
    return math.sqrt(squared_norm(tensor))


def _gaussian(like: Tensor, norm: float, rank: int | None, random: torch.Generator) -> Delta:
    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=random, dtype=wide(like.dtype), device=random.device)

    if rank is None:
        noise = draw(*like.shape)
        return Delta(noise.mul_(norm / _norm(noise)))
    left, right = draw(like.shape[0], rank), draw(rank, like.shape[1])
    # ‖LR‖² = Σ (LᵀL ⊙ RRᵀ), which needs [rank, rank] matrices only
    squared = ((left.T @ left).double() * (right @ right.T).double()).sum()
    return Delta(left.mul_(norm / float(squared.sqrt())), right)


def _together(own: Delta | None, noise: Delta) -> Delta:
    """The base's own adapter, if it has one, and the noise."""
    if own is None:
        return noise
    if own.right is not None and noise.right is not None:
        left = torch.cat([own.left.to(noise.left), noise.left], dim=1)
        return Delta(left, torch.cat([own.right.to(noise.right), noise.right]))
    return Delta(own.merged(noise.left if noise.right is None else noise.left @ noise.right))


def _stored_like(weight: Tensor, noise: Tensor, dtype: torch.dtype) -> Tensor:
    """weight + noise in the checkpoint's type, with the noise's norm kept through the rounding.

    Small noise rounds away in bfloat16, so its scale is searched for by bisection.
    """
    start = weight.to(wide(weight.dtype))
    dtype = torch.promote_types(dtype, weight.dtype)
    wanted, scale, low, high = _norm(noise), 1.0, 0.0, torch.inf
    for _ in range(24):
        moved = torch.add(start, noise, alpha=scale).to(dtype)
        ratio = _norm(moved - start) / wanted
        if abs(ratio - 1) < 0.005:
            break
        low, high = (scale, high) if ratio < 1 else (low, scale)
        scale = 2 * scale if high == torch.inf else (low + high) / 2
    return moved
