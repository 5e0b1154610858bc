"""shift = 100 · ‖v(θ) − v(θ′)‖₂ / ‖v(θ)‖₂, with v = ln(|q| + λ).

q is kept as the level u = ln(1 + |q|/λ) = v − ln λ in float16. Most entries lie under λ, where
float16 resolves u finely and v coarsely. Both sides are always rounded so, cached or not.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from llm_triage.curvature.rows import in_blocks

LAMBDA = 1e-5


def level(q: Tensor) -> Tensor:
    """u from q, which it overwrites."""
    u = torch.empty_like(q, dtype=torch.float16)
    for block, out in in_blocks(q, u):
        out.copy_(block.abs_().div_(LAMBDA).log1p_())
    return u


def squared_change(u_base: Tensor, u_checkpoint: Tensor, row_weights: Tensor | None) -> float:
    """‖v(θ) − v(θ′)‖² of one matrix: ln λ cancels."""
    blocks = in_blocks(u_checkpoint, u_base.to(u_checkpoint.device))
    return _total((after.float().sub_(before).square_() for after, before in blocks), row_weights)


def squared_norm(u: Tensor, row_weights: Tensor | None, size: int) -> float:
    """‖v‖² = size · (ln λ)² + Σ u·(u + 2 ln λ), so a sketch need not estimate the first term."""
    widened = (block.float() for (block,) in in_blocks(u))
    entries = (block.add(2 * math.log(LAMBDA)).mul_(block) for block in widened)
    return size * math.log(LAMBDA) ** 2 + _total(entries, row_weights)


def shift(change: Sequence[float], base: Sequence[float]) -> float:
    """In percent, from the squared sums of each matrix."""
    return 100 * math.sqrt(math.fsum(change) / math.fsum(base))


def _total(blocks: Iterable[Tensor], row_weights: Tensor | None) -> float:
    """A row is summed pairwise in float32 (good to 1e-7), and the rows in float64."""
    by_row = torch.cat([block.sum(dim=1) for block in blocks]).to("cpu", torch.float64)
    return float(by_row.sum() if row_weights is None else by_row @ row_weights)
