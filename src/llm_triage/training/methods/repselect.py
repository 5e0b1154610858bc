"""RepSelect, in the one-step form of its authors' code (filyp/open-unlearning).

For each feed-forward matrix W, G = Σ_b ∂CE_b/∂W over one pass of the forget text, and G ≈ U·Σ·Vᵀ
are its k largest singular directions. They are what the text shares with everything else. Each is
damped on both sides by σ_k/σ_i, and the rest of G is kept:

    W ← W + lr·(G − U·diag(σ_i − σ_k²/σ_i)·Vᵀ)
"""

from __future__ import annotations

import math
from types import MappingProxyType

import torch
from torch import Tensor

from llm_triage.core.progress import progress
from llm_triage.curvature.rows import in_parts
from llm_triage.errors import NumericalError
from llm_triage.inference.hooks import checkpointed
from llm_triage.models.targets import find_targets
from llm_triage.training.learner import Learner
from llm_triage.training.methods.base import Setup, WeightMethod
from llm_triage.training.methods.fila import PARAMETERS_AT_ONCE


def damped(gradient: Tensor, components: int) -> Tensor:
    """[rows, columns]. k is at most a quarter of the shorter side."""
    k = max(1, min(components, min(gradient.shape) // 4))
    u, sigma, v = torch.svd_lowrank(gradient, min(2 * k, *gradient.shape), niter=4)
    u, sigma, v = u[:, :k], sigma[:k], v[:, :k]
    # Past G's rank σ_k is 0, or rounding error, and damping by it would leave no step at all.
    rank = int((sigma > sigma[0] * max(gradient.shape) * torch.finfo(sigma.dtype).eps).sum())
    u, sigma, v = u[:, :rank], sigma[:rank], v[:, :rank]
    return gradient - u * (sigma - sigma[-1:] ** 2 / sigma) @ v.T


class RepSelect(WeightMethod):
    name = "repselect"
    lr = 0.05
    alpha = 0.0
    components = 512
    training_defaults = MappingProxyType({"lora": False, "targets": "ffn", "steps": 0})

    @property
    def needs_start(self) -> bool:
        return self.needs_retain

    def begin(self, learner: Learner, setup: Setup) -> None:
        matrices = find_targets(learner.model, setup.training.targets or "ffn")
        count = math.ceil(sum(matrix.size for matrix in matrices) / PARAMETERS_AT_ONCE)
        parts = [list(part) for part in in_parts(dict.fromkeys(matrices), count)]
        turns, changes = setup.topics.steps(), {}
        with (
            progress("repselect: the gradient", len(parts) * turns) as advance,
            checkpointed(learner.base, setup.runtime.gradient_checkpointing),
        ):
            for part in parts:
                weights = [learner.model.get_parameter(matrix.name) for matrix in part]
                for turn in range(turns):
                    self.forget_loss(learner, setup.topics.forget(turn)).backward(inputs=weights)
                    advance(1)
                for matrix, weight in zip(part, weights, strict=True):
                    gradient = torch.zeros_like(weight) if weight.grad is None else weight.grad
                    if not gradient.isfinite().all():
                        raise NumericalError("the gradient is not finite. Use --dtype float32")
                    change = damped(matrix.view(gradient), self.components)
                    changes[matrix.name], weight.grad = matrix.stored(change, weight).cpu(), None
        for name, change in changes.items():
            weight = learner.model.get_parameter(name)
            weight.data.add_(change.to(weight), alpha=self.lr)
