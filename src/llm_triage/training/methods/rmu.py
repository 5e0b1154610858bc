"""RMU, representation misdirection (Li et al. 2024).

    L = MSE(h_θ(f), c·u) + α·MSE(h_θ(r), h_0(r) + ε)

h is the output of block `layer`, and MSE a mean over tokens and coordinates. Each topic has a
unit vector u, from entries uniform on [0, 1). ε is 0 without noise.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from llm_triage.inference.batches import Batch
from llm_triage.training.learner import Learner
from llm_triage.training.methods.base import Method, Setup, check_layer, with_noise

SCALED_STEERING = 3.0  # times the states' norm, as Adaptive-RMU's k


class RMU(Method):
    name = "rmu"
    lr = 5e-5
    alpha = 1200.0
    steering = 6.5
    layer = 7
    noise = 0.0

    def check(self, learner: Learner, setup: Setup) -> None:
        check_layer(learner, self.layer)

    def direction(self, first: Tensor) -> Tensor:
        """A topic's u [d], given h_0 [N, d] on its first forget batch."""
        entries = torch.rand(first.shape[1], dtype=first.dtype)
        return normalize(entries, dim=0)

    def prepare(self, learner: Learner, setup: Setup) -> None:
        batches = (setup.topics.forget(turn) for turn in range(len(setup.topics)))
        firsts = [learner.hidden(batch, self.layer).cpu() for batch in batches]
        directions = torch.stack([self.direction(first) for first in firsts])  # [T, d]
        self.state["steering"] = self.steering * directions
        if self.steers_by_norm:  # a median, since a sample's first token can be huge
            norms = torch.stack([first.norm(dim=-1).median() for first in firsts])
            self.state["steering"] = SCALED_STEERING * norms[:, None] * normalize(directions)

    @property
    def steers_by_norm(self) -> bool:
        return self.scaled_defaults and not vars(self).keys() & {"steering", "norm_scale"}

    def target(self, learner: Learner, batch: Batch) -> Tensor:
        return self.state["steering"][batch.topic].to(learner.device)

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        target = self.target(learner, batch)
        return (learner.hidden(batch, self.layer) - target).square().mean()

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        with learner.frozen():
            target = with_noise(learner.hidden(batch, self.layer), self.noise)
        return self.alpha * (learner.hidden(batch, self.layer) - target).square().mean()


class AdaptiveRMU(RMU):
    """Adaptive-RMU (Huu-Tien et al. 2024): RMU with a target on the scale of the activations.

        L = MSE(h_θ(f), c·k·m·u) + α·MSE(h_θ(r), h_0(r) + ε)

    m is the mean norm of h over the tokens of the topic's first forget batch, and then stays fixed.
    """

    name = "adaptive-rmu"
    steering = 1.0
    norm_scale = 3.0

    def direction(self, first: Tensor) -> Tensor:
        scaled: Tensor = self.norm_scale * first.norm(dim=-1).mean() * super().direction(first)
        return scaled


class RSV(RMU):
    """RSV, random steering vector (Huu-Tien et al. 2025).

        L = MSE(h_θ(f), h_0(f) + c·u) + α·MSE(h_θ(r), h_0(r) + ε)

    Each topic has a unit vector u, from Gaussian entries.
    """

    name = "rsv"
    alpha = 5000.0
    steering = 10.0

    def direction(self, first: Tensor) -> Tensor:
        entries = torch.randn(first.shape[1], dtype=first.dtype)
        return normalize(entries, dim=0)

    def target(self, learner: Learner, batch: Batch) -> Tensor:
        with learner.frozen():
            return learner.hidden(batch, self.layer) + super().target(learner, batch)
