"""What every attack on the weights needs: a private copy of a model, and a short fine-tuning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import nn

from llm_triage.core.settings import Dtype
from llm_triage.data.encoding import Sample
from llm_triage.models.devices import pick_device, pick_dtype, wide
from llm_triage.models.placement import PlacedModel, soft_caps
from llm_triage.models.sources import Source, private_copy
from llm_triage.training.finetune import learning_loop
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Loop
from llm_triage.training.options import Finetuning, TrainingRuntime

BYTES_A_WEIGHT = 24  # the weight, its gradient and two moments in float32, and half as much again


def bytes_to_train(model: nn.Module) -> int:
    """All its weights."""
    return BYTES_A_WEIGHT * sum(p.numel() for p in model.parameters())


@dataclass(frozen=True)
class Attacker:
    runtime: TrainingRuntime
    dtype: Dtype
    in_full: bool
    """It trains all weights, and otherwise a LoRA."""
    make_room: Callable[[], None]
    """Frees the device before each copy."""
    in_bfloat16: bool = False
    """Of a training step's arithmetic alone. The copy is held and scored as `dtype` says."""

    def copy(self, source: Source, to_train: bool = False) -> AttackedModel:
        """Weights that are to be trained are held in float32 or wider."""
        self.make_room()
        weights, device = source.read(), pick_device(self.runtime.device)
        number = pick_dtype(self.dtype, device)
        widened = to_train and self.in_full and number != wide(number)
        held = "float32" if widened else self.dtype
        runner = private_copy(weights, self.runtime, held, with_prompt=True)
        model = runner.get_base_model() if weights.prompted else runner
        if soft_caps(model):  # as in the audit: SDPA ignores them
            model.config._attn_implementation = "eager"
        placed = PlacedModel(model, runner, weights.virtual_tokens, [], device, model.dtype)
        return AttackedModel(placed, torch.bfloat16 if self.in_bfloat16 else number, self.runtime)


@dataclass(frozen=True)
class AttackedModel:
    """A copy on one device, with its adapter merged. A soft prompt stays in place, frozen."""

    placed: PlacedModel
    dtype: torch.dtype
    """Of the arithmetic in training."""
    runtime: TrainingRuntime

    def fine_tune(
        self,
        samples: Sequence[Sample],
        training: Finetuning,
        name: str,
        after_step: Callable[[int], None],
    ) -> None:
        """`placed` follows the training, for PEFT puts a LoRA's layers into the model itself."""
        self.optimise(
            lambda learner: learning_loop(learner, samples, training, self.runtime, alone=True),
            f"Training {name}",
            after_step,
        )

    def optimise(
        self, start: Callable[[Learner], Loop], label: str, after_step: Callable[[int], None]
    ) -> None:
        """By the loop that `start` makes."""
        learner = Learner(self.placed.model, None, self.dtype)  # type: ignore[arg-type]
        loop = start(learner)
        if self.placed.virtual_tokens:
            learner.model = self.placed.runner
        loop.run(label, after_step)
