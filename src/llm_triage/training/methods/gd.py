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
