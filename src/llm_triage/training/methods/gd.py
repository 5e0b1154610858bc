"""GD, gradient difference (Liu et al. 2022; Maini et al. 2024).

    L = −CE_θ(f) + α·KL(r)

Those papers keep the retain text by CE_θ(r), which is `retain_term="ce"`.
"""

from __future__ import annotations

from torch import Tensor

from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner
from llm_triage.training.methods.base import OutputMethod


class GD(OutputMethod):
    name = "gd"

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        return -learner.cross_entropy(batch)


class GA(GD):
    """GA, gradient ascent (Jang et al. 2023).

        L = −CE_θ(f)

    Noise acts on a retain term, so with noise α defaults to 1 and GA is GD.
    """

    name = "ga"
    alpha = 0.0

    def settle(self) -> None:
        if self.noise and "alpha" not in vars(self):
            self.alpha = 1.0
        super().settle()
