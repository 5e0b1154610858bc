"""SPUL, soft prompts for unlearning (Bhaila et al. 2025).

1. A LoRA learns both corpora: L = CE_θ(f) + CE_θ(r). With it, the model is model 0.
2. Only a P-tuning encoder is trained: L = −CE_θ(f) + α·CE_θ(r) + β·KL(r).

The LoRA stays unmerged, as merging in bfloat16 would round part of it away. The checkpoint is
the prompt, with the LoRA in a subfolder that its record says to apply first.
"""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

from peft import PromptEncoderConfig, get_peft_model
from torch import Tensor

from llm_triage.errors import InputError
from llm_triage.inference.batches import Batch
from llm_triage.training import adapters
from llm_triage.training.learner import Learner, mean_nll
from llm_triage.training.loop import Loop, Schedule, Terms
from llm_triage.training.methods.base import Method, Setup, kl

FIRST = "phase1"
FIRST_STEPS = 300


class SPUL(Method):
    name = "spul"
    lr = 1e-3
    beta = 1.0
    virtual_tokens = 20
    phase1_steps: int | None = None
    phase1_lr = 1e-4
    needs_retain = True

    def check(self, learner: Learner, setup: Setup) -> None:
        if not setup.training.lora:
            raise InputError(
                "spul trains a prompt and never the model's weights. Drop --no-lora", option="lora"
            )

    def prepare(self, learner: Learner, setup: Setup) -> None:
        def both(learner: Learner, turn: int) -> Terms:
            yield "forget", learner.cross_entropy(setup.topics.forget(turn))
            yield "retain", learner.cross_entropy(setup.topics.retain(turn))

        steps = self.phase1_steps
        if steps is None:
            steps = setup.topics.steps(FIRST_STEPS, setup.training.accumulate)
        if steps:
            adapters.attach_lora(learner, setup.training)
            loop = Loop(
                learner, both, Schedule(steps, self.phase1_lr), setup.training, setup.runtime
            )
            loop.run("spul: learning both corpora")
            self.state.update({name: weight.detach() for name, weight in loop.weights.items()})
            learner.model = learner.model.unload()

    def attach(self, learner: Learner, setup: Setup) -> None:
        if self.state:
            adapters.attach_lora(learner, setup.training)
            self._first = learner.model.requires_grad_(False)
            self._first.load_state_dict(self.state, strict=False)
            learner.model = learner.base
        prompt = PromptEncoderConfig(
            task_type="CAUSAL_LM", num_virtual_tokens=self.virtual_tokens, encoder_hidden_size=128
        )
        with warnings.catch_warnings():  # PEFT takes a prompt on top of a LoRA for a mistake
            warnings.filterwarnings("ignore", "You are trying to modify a model with PEFT")
            learner.model = get_peft_model(learner.model, prompt)

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        return -learner.cross_entropy(batch)

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        with learner.frozen():
            start = learner.logits(batch)
        logits = learner.logits(batch)
        return self.alpha * mean_nll(logits, batch) + self.beta * kl(start, logits)

    def save(self, learner: Learner, folder: Path) -> dict[str, Any]:
        adapters.save(learner, folder)
        if not self.state:
            return {}
        adapters.save_adapter(self._first, folder / FIRST)
        return {"apply_first": FIRST}
