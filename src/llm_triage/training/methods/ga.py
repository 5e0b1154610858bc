"""GA, gradient ascent (Jang et al. 2023).

    L = −CE_θ(f)

Noise acts on a retain term, so with noise α defaults to 1 and GA is GD.
"""

from __future__ import annotations

from llm_triage.training.methods.gd import GD


class GA(GD):
    name = "ga"
    alpha = 0.0

    def settle(self) -> None:
        if self.noise and "alpha" not in vars(self):
            self.alpha = 1.0
        super().settle()
