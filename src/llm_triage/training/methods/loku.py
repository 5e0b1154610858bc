"""LoKU, low-rank knowledge unlearning (Cha et al. 2025), with the inverted hinge loss.

    L = mean over f's tokens y of [1 + p_θ(y) − max_{v≠y} p_θ(v)] + α·CE_θ(r)

With FILA the LoRA starts at (A0, B0), on the base W − s·B0·A0. The checkpoint holds the true
change s·(BA − B0·A0), as an adapter of twice the rank for the untouched base.
"""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from llm_triage.errors import InputError
from llm_triage.inference.batches import Batch
from llm_triage.training import adapters
from llm_triage.training.learner import Learner, scored
from llm_triage.training.methods.base import Method, Setup
from llm_triage.training.methods.fila import factors, row_weights


class LoKU(Method):
    name = "loku"
    lr = 1e-4
    fila = True
    fila_batches = 200
    needs_start = False

    @property
    def needs_retain(self) -> bool:
        return self.fila or self.alpha > 0

    def check(self, learner: Learner, setup: Setup) -> None:
        if not self.fila:
            return
        if not setup.training.lora:
            raise InputError(
                "FILA initialises a LoRA. Drop --no-lora, or add --no-fila", option="lora"
            )
        matrices = adapters.lora_matrices(learner, setup.training)
        if setup.training.rank > (side := min(min(m.rows, m.columns) for m in matrices)):
            raise InputError(
                f"FILA's rank cannot pass a matrix's side. Give --rank {side} or less",
                option="rank",
            )

    def prepare(self, learner: Learner, setup: Setup) -> None:
        if not self.fila:
            return
        rank, matrices = setup.training.rank, adapters.lora_matrices(learner, setup.training)
        rows = row_weights(learner, matrices, setup, self.fila_batches)
        for matrix in matrices:
            stored = learner.model.get_parameter(matrix.name)
            weight = stored.T if matrix.transposed else stored
            a, b = factors(weight, rows[matrix.module], rank, setup.training.lora_alpha / rank)
            self.state.update({f"{matrix.module}.lora_A": a, f"{matrix.module}.lora_B": b})

    def attach(self, learner: Learner, setup: Setup) -> None:
        super().attach(learner, setup)
        for module in (key.removesuffix(".lora_A") for key in self.state if key.endswith("A")):
            layer = learner.base.get_submodule(module)
            a, b = (self.state[f"{module}.lora_{side}"].to(layer.weight.device) for side in "AB")
            layer.lora_A["default"].weight.data.copy_(a)
            layer.lora_B["default"].weight.data.copy_(b)
            start = layer.scaling["default"] * b @ a
            layer.weight.data.sub_(start.T if layer.fan_in_fan_out else start)

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        logits, labels = scored(learner.logits(batch), batch)
        p, y = logits.softmax(-1), labels[:, None]
        rival = p.detach().scatter(1, y, -1.0).argmax(-1, keepdim=True)
        true, best = p.gather(1, torch.cat([y, rival], 1)).unbind(1)
        return (1 + true - best).mean()

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        return self.alpha * learner.cross_entropy(batch)

    def save(self, learner: Learner, folder: Path) -> dict[str, Any]:
        if not self.fila:
            return super().save(learner, folder)
        joined = {}  # [A; A0] and [B, −B0]
        for name, weight in learner.trainable().items():
            key = name.removeprefix("base_model.model.").removesuffix(".default.weight")
            pair = weight.detach(), self.state[key].to(weight)
            joined[name] = (
                torch.cat(pair) if key.endswith("A") else torch.cat([pair[0], -pair[1]], 1)
            )
        configs = learner.model.peft_config
        own = configs["default"]
        configs["default"] = dataclasses.replace(own, r=2 * own.r, lora_alpha=2 * own.lora_alpha)
        try:
            adapters.save_adapter(learner.model, folder, joined)
        finally:
            configs["default"] = own
        learner.tokenizer.save_pretrained(folder)
        return {}
