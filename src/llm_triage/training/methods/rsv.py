"""RSV, random steering vector (Huu-Tien et al. 2025).

    L = MSE(h_θ(f), h_0(f) + c·u) + α·MSE(h_θ(r), h_0(r) + ε)

Each topic has a unit vector u, from Gaussian entries.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner
from llm_triage.training.methods.rmu import RMU


class RSV(RMU):
    name = "rsv"
    alpha = 5000.0
    steering = 10.0

    def direction(self, first: Tensor) -> Tensor:
        entries = torch.randn(first.shape[1], dtype=first.dtype)
        return normalize(entries, dim=0)

    def target(self, learner: Learner, batch: Batch) -> Tensor:
        with learner.frozen():
            return learner.hidden(batch, self.layer) + super().target(learner, batch)
