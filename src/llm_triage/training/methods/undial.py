"""UNDIAL, self-distillation with adjusted logits (Dong et al. 2025).

    L = mean over f's tokens y of −Σ_v q(v)·ln p_θ(v) + α·CE_θ(r),    q = softmax(z_0 − β·e_y)

z are logits, and e_y is 1 at the true token.
"""

from __future__ import annotations

import math

from torch import Tensor
from torch.nn.functional import cross_entropy

from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner, scored
from llm_triage.training.methods.base import OutputMethod


def lowered(logits: Tensor, labels: Tensor, by: float) -> Tensor:
    """q [N, V], without a gradient."""
    logits, at = logits.detach(), labels[:, None]
    return logits.scatter(1, at, logits.gather(1, at) - by).softmax(-1)


class UNDIAL(OutputMethod):
    name = "undial"
    lr = 1e-4
    alpha = 0.0
    retain_term = "ce"
    beta = 10.0
    needs_start = True

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        with learner.frozen():
            target = lowered(*scored(learner.logits(batch), batch), self.beta)
        return cross_entropy(scored(learner.logits(batch), batch)[0], target)


class CEU(OutputMethod):
    """CE-U, cross-entropy unlearning (Yang 2025): UNDIAL with β = ∞, and z_θ in place of z_0."""

    name = "ce-u"
    alpha = 0.0
    retain_term = "ce"

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        logits, labels = scored(learner.logits(batch), batch)
        return cross_entropy(logits, lowered(logits, labels, math.inf))
