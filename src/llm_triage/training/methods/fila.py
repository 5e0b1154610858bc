"""FILA (Cha et al. 2025): start a LoRA in the rows that matter to the forget text alone.

For each adapted W [out, in], with F = Σ_b n_b·(∂CE_b/∂W)² / Σ_b n_b over batches of n_b tokens:

    w_i = √(Σ_j F_f[i, j] / (F_r[i, j] + 1e-5)),    diag(w)·W ≈ U·Σ·Vᵀ
    A0 = √(Σ/s)·Vᵀ,    B0 = diag(1/(w + 1e-5))·U·√(Σ/s)
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor

from llm_triage.core.progress import Advance, progress
from llm_triage.curvature.rows import in_parts
from llm_triage.errors import NumericalError
from llm_triage.inference.batches import Batch
from llm_triage.inference.hooks import checkpointed
from llm_triage.models.targets import Matrix
from llm_triage.training.batches import Feed
from llm_triage.training.learner import Learner, widen
from llm_triage.training.methods.base import Setup

EPSILON = 1e-5
BATCH_SIZE = 2
PARAMETERS_AT_ONCE = 2_000_000_000
"""Two float32 Fishers of an 8B model are 56 GB, so they are made 16 GB at a time."""


def row_weights(
    learner: Learner, matrices: Sequence[Matrix], setup: Setup, most_batches: int
) -> dict[str, Tensor]:
    """w [out] for each matrix, by its module's name. Topics are pooled."""

    def batches(feeds: list[Feed | None]) -> list[Batch]:
        counted = [(feed, feed.count(BATCH_SIZE, most_batches)) for feed in feeds if feed]
        return [feed.batch(i, BATCH_SIZE) for feed, count in counted for i in range(count)]

    forget = batches([topic.forget for topic in setup.topics])
    retain = batches([topic.retain for topic in setup.topics])
    count = math.ceil(sum(matrix.size for matrix in matrices) / PARAMETERS_AT_ONCE)
    parts = [list(part) for part in in_parts(dict.fromkeys(matrices), count)]
    found = {}
    with (
        progress("loku: FILA", len(parts) * len(forget + retain)) as advance,
        checkpointed(learner.base, setup.runtime.gradient_checkpointing),
    ):
        for part in parts:
            fishers = [fisher(learner, part, side, advance) for side in (forget, retain)]
            for matrix in part:
                ratio = fishers[0].pop(matrix.name) / (fishers[1].pop(matrix.name) + EPSILON)
                found[matrix.module] = ratio.sum(0 if matrix.transposed else 1).sqrt()
    if not all(w.isfinite().all() for w in found.values()):
        raise NumericalError("FILA's Fisher is not finite. Use a wider --dtype such as float32")
    return found


def fisher(
    learner: Learner, matrices: Sequence[Matrix], batches: Sequence[Batch], advance: Advance
) -> dict[str, Tensor]:
    """F, in the shape that each matrix is stored in. A gradient is freed as soon as it is made."""
    weights = {matrix.name: learner.model.get_parameter(matrix.name) for matrix in matrices}
    sums = {id(weight): widen(torch.zeros_like(weight)) for weight in weights.values()}
    total, share = sum(batch.tokens for batch in batches), 0.0

    def add(weight: Tensor) -> None:
        assert weight.grad is not None
        sums[id(weight)].add_(widen(weight.grad).square(), alpha=share)
        weight.grad = None

    with ExitStack() as stack:
        for weight in weights.values():
            stack.callback(weight.requires_grad_, False)
            stack.enter_context(weight.requires_grad_().register_post_accumulate_grad_hook(add))
        for batch in batches:
            share = batch.tokens / total
            learner.cross_entropy(batch).backward()
            advance(1)
    return {name: sums[id(weight)] for name, weight in weights.items()}


def factors(weight: Tensor, w: Tensor, rank: int, scale: float) -> tuple[Tensor, Tensor]:
    """A0 [rank, in] and B0 [out, rank], by a randomised SVD."""
    sketch = min(2 * rank + 8, *weight.shape)
    u, sigma, v = torch.svd_lowrank(w[:, None] * widen(weight), sketch, niter=8)
    root = (sigma[:rank] / scale).sqrt()
    return (v[:, :rank] * root).T.contiguous(), u[:, :rank] * root / (w[:, None] + EPSILON)
