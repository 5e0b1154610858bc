"""PDU, primal-dual unlearning (Entesari et al. 2025).

    L = mean over f's positions of (max_v z_θ(v) − mean_v z_θ(v))² + λ·CE_θ(r)

z are logits. λ starts at α, and after each step λ ← max(0, λ + η·(CE_θ(r) − ε)), which holds the
retain loss to ε.
"""

from __future__ import annotations

import torch
from torch import Tensor

from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner, scored
from llm_triage.training.loop import Row
from llm_triage.training.methods.base import Method, Setup

SLACK, BATCHES = 1.1, 16
LEAST_WEIGHT = 1e-6  # in place of 0, so that CE_θ(r) can be read from the retain term


class PDU(Method):
    name = "pdu"
    alpha = 50.0
    epsilon: float | None = None
    dual_lr = 1.0
    needs_retain = True
    needs_start = False

    def prepare(self, learner: Learner, setup: Setup) -> None:
        if (epsilon := self.epsilon) is None:
            losses = [learner.cross_entropy(setup.topics.retain(turn)) for turn in range(BATCHES)]
            epsilon = SLACK * float(torch.stack(losses).mean())
        self.state["epsilon"] = torch.tensor(epsilon)
        self.state["weight"] = torch.tensor(max(self.alpha, LEAST_WEIGHT))

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        logits, _ = scored(learner.logits(batch), batch)
        return (logits.amax(-1) - logits.mean(-1)).square().mean()

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        return float(self.state["weight"]) * learner.cross_entropy(batch)

    def after_step(self, row: Row) -> None:
        weight = self.state["weight"]
        excess = row["retain"] / weight - self.state["epsilon"]
        weight.add_(self.dual_lr * excess).clamp_(min=LEAST_WEIGHT)
