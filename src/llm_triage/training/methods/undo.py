"""UNDO, noise and then distillation (Lee et al. 2025).

    θ ← (1 − s)·θ + s·ε,    then    L = α·KL(r)

ε is Gaussian, with half the standard deviation of its own matrix. Vectors, such as the norms'
gains, are left as they are. What the retain text does not bring back stays lost, so that text must
cover all that the model is to keep. The forget text is not read.
"""

from __future__ import annotations

from types import MappingProxyType

import torch

from llm_triage.training.learner import Learner
from llm_triage.training.loop import Schedule
from llm_triage.training.methods.base import Setup, WeightMethod

WARMUP_STEPS, FALLING_SHARE = 10, 0.3


class UNDO(WeightMethod):
    name = "undo"
    lr = 5e-5
    shrink = 0.6
    needs_retain = True
    training_defaults = MappingProxyType({"lora": False, "steps": 1000, "batch_size": 32})

    def begin(self, learner: Learner, setup: Setup) -> None:
        for weight in learner.trainable().values() if self.shrink else ():
            if weight.ndim > 1:
                noise = torch.randn_like(weight) * (weight.data.std() / 2)
                weight.data.lerp_(noise, self.shrink)

    def schedule(self, steps: int) -> Schedule:
        warmup, falling = min(WARMUP_STEPS, steps // 5), int(FALLING_SHARE * steps)
        return Schedule(steps, self.lr, warmup, decay=True, level=steps - warmup - falling)
