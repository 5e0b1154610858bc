"""NPO, negative preference optimisation (Zhang et al. 2024).

    L = −(2/β)·ln σ(β·Δ(f)) + α·KL(r),    Δ(x) = CE_θ(x) − CE_0(x)

CE is one mean over the batch's tokens, which the defaults of α and β assume. With `token_sum`,
Δ is each sequence's summed NLL and the loss is averaged over sequences, as Zhang et al. have it.
"""

from __future__ import annotations

from torch import Tensor
from torch.nn.functional import logsigmoid

from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner
from llm_triage.training.methods.base import OutputMethod


class NPO(OutputMethod):
    name = "npo"
    lr = 2e-5
    alpha = 50.0
    beta = 0.1
    token_sum = False
    needs_start = True

    def delta(self, learner: Learner, batch: Batch) -> Tensor:
        nll = learner.sequence_nll if self.token_sum else learner.cross_entropy
        with learner.frozen():
            start = nll(batch)
        return nll(batch) - start

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        return -2 / self.beta * logsigmoid(self.beta * self.delta(learner, batch)).mean()


class SimNPO(OutputMethod):
    """SimNPO, NPO without a reference model (Fan et al. 2024).

        L = −(2/β)·ln σ(β·CE_θ(f) − γ) + α·KL(r)

    With `retain_term="ce"`, as in Fan et al., the frozen model never runs.
    """

    name = "simnpo"
    lr = 2e-5
    alpha = 50.0
    beta = 0.1
    gamma = 0.0

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        return -2 / self.beta * logsigmoid(self.beta * learner.cross_entropy(batch) - self.gamma)
