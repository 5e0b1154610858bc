"""What is trained, and how it is written to a folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from peft import LoraConfig, PeftModel, get_peft_model
from torch import Tensor

from llm_triage.core.progress import logger
from llm_triage.errors import InputError
from llm_triage.models.folders import without_bars
from llm_triage.models.targets import Matrix, find_targets
from llm_triage.training.learner import Learner
from llm_triage.training.options import Training

MAMBAS = ("falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h")


def lora_matrices(learner: Learner, training: Training) -> list[Matrix]:
    """The selected matrices that have a layer of their own, which stacked experts do not."""
    chosen = find_targets(learner.base, training.targets or "all")
    matrices = [m for m in chosen if m.name == f"{m.module}.weight"]
    matrices = [m for m in matrices if _takes_lora(learner.base, m)]
    if not matrices:
        raise InputError("a LoRA fits none of these matrices. Change --targets, or add --no-lora")
    return matrices


def _takes_lora(model: Any, matrix: Matrix) -> bool:
    """Mamba's kernels read out_proj's weight directly, and a grouped layer is many products."""
    layer = model.get_submodule(matrix.module)
    if model.config.model_type in MAMBAS and matrix.module.endswith("out_proj"):
        return False
    return layer.weight.ndim == 2 and not hasattr(layer, "n_groups")


def attach_lora(learner: Learner, training: Training) -> None:
    matrices = lora_matrices(learner, training)
    if left := len(find_targets(learner.base, training.targets or "all")) - len(matrices):
        logger.warning(
            f"{left} matrices, such as stacked experts, get no LoRA. --no-lora trains them"
        )
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=training.rank,
        lora_alpha=training.lora_alpha,
        lora_dropout=training.lora_dropout,
        target_modules=[matrix.module for matrix in matrices],
        fan_in_fan_out=matrices[0].transposed,
    )
    learner.model = get_peft_model(learner.model, config)


def attach(learner: Learner, training: Training) -> None:
    """Make a LoRA, the selected matrices, or every weight trainable."""
    if training.lora:
        attach_lora(learner, training)
    elif training.targets:
        for matrix in find_targets(learner.model, training.targets):
            learner.model.get_parameter(matrix.name).requires_grad_(True)
    else:
        learner.model.requires_grad_(True)


def save_adapter(model: PeftModel, folder: Path, weights: dict[str, Tensor] | None = None) -> None:
    # Embeddings are never trained here, and PEFT's own test for that would ask the hub.
    model.save_pretrained(str(folder), save_embedding_layers=False, state_dict=weights)
    (folder / "README.md").unlink(missing_ok=True)  # a model card with every field blank


def save(learner: Learner, folder: Path) -> dict[str, Any]:
    """An ordinary PEFT or transformers folder, of which the record need say nothing more."""
    if isinstance(learner.model, PeftModel):
        save_adapter(learner.model, folder)
    else:
        with without_bars():
            learner.model.save_pretrained(folder, state_dict=learner.whole)
    learner.tokenizer.save_pretrained(folder)
    return {}
