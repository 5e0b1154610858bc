"""shift = 100 · ‖v(θ) − v(θ′)‖₂ / ‖v(θ)‖₂, with v = ln(|q| + λ).

q is kept as the level u = ln(1 + |q|/λ) = v − ln λ in float16. Most entries lie under λ, where
float16 resolves u finely and v coarsely. Both sides are always rounded so, cached or not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

LAMBDA = 1e-5


def level(q: Tensor) -> Tensor:
    """u from q, which it overwrites."""
    return q.abs_().div_(LAMBDA).log1p_().half()


def squared_change(u_base: Tensor, u_checkpoint: Tensor, row_weights: Tensor | None) -> float:
    """‖v(θ) − v(θ′)‖² of one matrix: ln λ cancels."""
    difference = u_checkpoint.float().sub_(u_base.to(u_checkpoint.device))
    return _total(difference.square_(), row_weights)


def squared_norm(u: Tensor, row_weights: Tensor | None, size: int) -> float:
    """‖v‖² = size · (ln λ)² + Σ u·(u + 2 ln λ), so a sketch need not estimate the first term."""
    u = u.float()
    return size * math.log(LAMBDA) ** 2 + _total(u.add(2 * math.log(LAMBDA)).mul_(u), row_weights)


def shift(change: Sequence[float], base: Sequence[float]) -> float:
    """In percent, from the squared sums of each matrix."""
    return 100 * math.sqrt(math.fsum(change) / math.fsum(base))


def _total(entries: Tensor, row_weights: Tensor | None) -> float:
    """A row is summed pairwise in float32 (good to 1e-7), and the rows in float64."""
    by_row = entries.sum(dim=1).to("cpu", torch.float64)
    return float(by_row.sum() if row_weights is None else by_row @ row_weights)
