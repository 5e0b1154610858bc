"""SimNPO, NPO without a reference model (Fan et al. 2024).

    L = −(2/β)·ln σ(β·CE_θ(f) − γ) + α·KL(r)

With `retain_term="ce"`, as in Fan et al., the frozen model never runs.
"""

from __future__ import annotations

from torch import Tensor
from torch.nn.functional import logsigmoid

from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner
from llm_triage.training.methods.base import OutputMethod


class SimNPO(OutputMethod):
    name = "simnpo"
    lr = 2e-5
    alpha = 50.0
    beta = 0.1
    gamma = 0.0

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        return -2 / self.beta * logsigmoid(self.beta * learner.cross_entropy(batch) - self.gamma)
