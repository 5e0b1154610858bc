"""Seeded updates that mean nothing: one of a checkpoint's size, and one of rounding's size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from llm_triage.measures.noise import generator
from llm_triage.models.devices import wide
from llm_triage.models.targets import Matrix
from llm_triage.models.weights import Change, Weights, address, set_parameter, twin

HOST = torch.device("cpu")  # so that a seed gives the same update on any device


def random_update(base: Weights, checkpoint: Weights, seed: object) -> Weights:
    """θ + R. In each parameter R is Gaussian with ‖R‖ = ‖θ′ − θ‖, and has a LoRA's rank.

    Parameters outside the target set get their R too, since they move its gradients.
    """
    stored = base.parameters()
    result = Weights(twin(base.model), dict(base.changes), quantised=base.quantised)
    for names, norm, rank in _updates(base, checkpoint):
        weight, own = stored[names[0]], base.changes.get(names[0])
        noise = _gaussian(weight, norm, rank, generator(HOST, seed, names[0]))
        if rank or own or names[0] in checkpoint.changes:
            result.changes |= dict.fromkeys(names, _together(own, noise))
            continue
        moved = _stored_like(weight, noise.left, checkpoint.model.get_parameter(names[0]).dtype)
        for name in names:
            set_parameter(result.model, name, moved)
    return result


def rounding_update(
    base: Weights, matrices: Sequence[Matrix], dtype: torch.dtype, seed: object
) -> Weights:
    """θ with each target weight as stochastic rounding might have left it in `dtype`.

    A weight moves to the number next below or next above it with chance 1/12 each. That is
    1/6 of a squared step in the mean: the error of two independent roundings of one value.
    """
    stored = base.parameters()
    result = Weights(twin(base.model), dict(base.changes), quantised=base.quantised)
    for matrix in matrices:
        weight = stored[matrix.name].to(dtype)
        random = generator(HOST, seed, matrix.name)
        lot = torch.randint(12, weight.shape, generator=random, dtype=torch.uint8).to(weight.device)
        for number, end in enumerate((-torch.inf, torch.inf)):
            weight = torch.where(lot == number, weight.nextafter(weight.new_tensor(end)), weight)
        set_parameter(result.model, matrix.name, weight)
    return result


def _updates(base: Weights, checkpoint: Weights) -> Iterator[tuple[list[str], float, int | None]]:
    """For each parameter that moved: its names (several if tied), ‖θ′ − θ‖, and a LoRA's rank."""
    before, after = base.parameters(), checkpoint.parameters()
    tied: dict[object, list[str]] = {}
    for name in before:
        changes = id(base.changes.get(name)), id(checkpoint.changes.get(name))
        tied.setdefault((address(before[name]), address(after[name]), changes), []).append(name)
    for names in tied.values():
        name = names[0]
        own, change = base.changes.get(name), checkpoint.changes.get(name)
        if address(before[name]) == address(after[name]) and own is change:
            continue
        start, end = _meant(before[name], own), _meant(after[name], change)
        rows = slice(min(len(start), len(end))) if start.ndim else ...  # not those of added tokens
        if norm := _norm(end[rows].to(start.device) - start[rows]):
            factors = change is not None and change.right is not None
            yield names, norm, change.left.shape[1] if change and factors else None


def _meant(weight: Tensor, change: Change | None) -> Tensor:
    return change.merged(weight) if change else weight.to(wide(weight.dtype))


def _norm(tensor: Tensor) -> float:
    return float(torch.atleast_2d(tensor).norm(dim=-1).double().norm())


def _gaussian(like: Tensor, norm: float, rank: int | None, random: torch.Generator) -> Change:
    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=random, dtype=wide(like.dtype))

    if rank is None:
        noise = draw(*like.shape)
        return Change(noise.mul_(norm / _norm(noise)))
    left, right = draw(like.shape[0], rank), draw(rank, like.shape[1])
    # ‖LR‖² = Σ (LᵀL ⊙ RRᵀ), which needs [rank, rank] matrices only
    squared = ((left.T @ left).double() * (right @ right.T).double()).sum()
    return Change(left.mul_(norm / float(squared.sqrt())), right)


def _together(own: Change | None, noise: Change) -> Change:
    """The base's own adapter, if it has one, and the noise."""
    if own is None:
        return noise
    if own.right is not None and noise.right is not None:
        left = torch.cat([own.left.to(noise.left), noise.left], dim=1)
        return Change(left, torch.cat([own.right.to(noise.right), noise.right]))
    return Change(own.merged(noise.left if noise.right is None else noise.left @ noise.right))


def _stored_like(weight: Tensor, noise: Tensor, dtype: torch.dtype) -> Tensor:
    """weight + noise in the checkpoint's type, with the noise's norm kept through the rounding.

    Small noise rounds away in bfloat16, so its scale is searched for by bisection.
    """
    start, noise = weight.to(wide(weight.dtype)), noise.to(weight.device)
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
