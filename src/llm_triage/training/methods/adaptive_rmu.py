"""Adaptive-RMU (Huu-Tien et al. 2024): RMU with a target on the scale of the activations.

    L = MSE(h_θ(f), c·k·m·u) + α·MSE(h_θ(r), h_0(r) + ε)

m is the mean norm of h over the tokens of the topic's first forget batch, and then stays fixed.
"""

from __future__ import annotations

from torch import Tensor

from llm_triage.training.methods.rmu import RMU


class AdaptiveRMU(RMU):
    name = "adaptive-rmu"
    steering = 1.0
    norm_scale = 3.0

    def direction(self, first: Tensor) -> Tensor:
        scaled: Tensor = self.norm_scale * first.norm(dim=-1).mean() * super().direction(first)
        return scaled
