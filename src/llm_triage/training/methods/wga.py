"""WGA, weighted gradient ascent (Wang et al. 2025).

    L = mean over f's tokens y of w·ln p_θ(y) + α·CE_θ(r),    w = p_θ(y)^β, detached

A token that is forgotten has no weight left, so the ascent ends by itself.
"""

from __future__ import annotations

from torch import Tensor
from torch.nn.functional import cross_entropy

from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner, scored
from llm_triage.training.methods.base import OutputMethod


class WGA(OutputMethod):
    name = "wga"
    retain_term = "ce"
    beta = 1.0

    def weight(self, p: Tensor) -> Tensor:
        return p.pow(self.beta)

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        nll = cross_entropy(*scored(learner.logits(batch), batch), reduction="none")
        return -(self.weight(nll.detach().neg().exp()) * nll).mean()


class SatImp(WGA):
    """SatImp, saturation and importance (Yang et al. 2025): WGA with w = p^β·(1 − p)^β₂.

    OpenUnlearning weighs the forget term by 0.1, which under Adam is the same as α = 10.
    """

    name = "satimp"
    alpha = 10.0
    beta = 5.0
    beta2 = 1.0

    def weight(self, p: Tensor) -> Tensor:
        return super().weight(p) * (1 - p).pow(self.beta2)
