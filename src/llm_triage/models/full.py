"""Reading a full model. Every tensor in its files is used as it was stored, or is named."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from llm_triage.core.records import Notice
from llm_triage.core.settings import Loading
from llm_triage.errors import InputError, import_extra
from llm_triage.models import folders
from llm_triage.models.targets import decoder_blocks
from llm_triage.models.weight_files import tensors
from llm_triage.models.weights import Weights

FLOATS = (torch.float64, torch.float32, torch.bfloat16, torch.float16)
OF_PEFT = re.compile(r"lora_|ia3_|\.base_layer\.|\.modules_to_save\.|^base_model\.model\.")
OF_WRAPPERS = re.compile(
    r"(^|\.)(_orig_mod|module|_fsdp_wrapped_module|_checkpoint_wrapped_module)\."
)
CONSTANTS = re.compile(r"(masked_bias|(attn|attention)\.bias|causal_mask|inv_freq|_extra_state)$")
UNUSED = "unused-tensors"


def read_model(folder: Path, files: list[Path], loading: Loading) -> Weights:
    """On the host, mapped from its files and not rounded."""
    config = folders.read_config(folder, loading)
    if quantisation := getattr(config, "quantization_config", None):
        if quantisation.get("quant_method", "bitsandbytes") != "bitsandbytes":
            raise InputError(
                "only bitsandbytes quantisation can be measured. Save the model dequantised", folder
            )
        import_extra("bitsandbytes", "quantised")
    stored = tensors(files, "meta")
    _check_names(stored, folder)
    dtype = _matrix_dtype(stored)
    with folders.reading("the model", folder):
        model, report = folders.auto_class(config).from_pretrained(
            folder,
            dtype=dtype,
            device_map={"": "cpu"} if quantisation else None,
            use_safetensors=files[0].suffix == ".safetensors",
            trust_remote_code=loading.trust_remote_code,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    _check_filled(report, folder)
    if quantisation:
        model = model.dequantize(torch.float32)
    elif any(tensor.dtype in FLOATS and tensor.dtype != dtype for tensor in stored.values()):
        _undo_rounding(model, tensors(files))
    weights = Weights(model.eval().requires_grad_(False), quantised=bool(quantisation))
    if unused := sorted(key for key in report["unexpected_keys"] if not CONSTANTS.search(key)):
        message = "These tensors have no place in the model's configuration, and were not used"
        weights.notices.append(Notice(code=UNUSED, message=message, subjects=unused))
    return weights


def check_blocks_whole(checkpoint: Weights, base: Weights, folder: Path) -> None:
    """A head of its own can be left out of a checkpoint. A part of its decoder blocks cannot."""
    ours, theirs = (
        {name for notice in weights.notices if notice.code == UNUSED for name in notice.subjects}
        for weights in (checkpoint, base)
    )
    first = decoder_blocks(checkpoint.model)[0]
    blocks = next(name for name, module in checkpoint.model.named_modules() if module is first)
    if inside := sorted(name for name in ours - theirs if name.startswith(blocks.rstrip("0"))):
        raise InputError(
            "its decoder blocks hold tensors that config.json has no place for, so the model "
            "would run without them. Save it with the configuration that it was trained with",
            folder,
            *inside[:3],
        )


def _check_names(stored: dict[str, Tensor], folder: Path) -> None:
    if unmerged := sorted(filter(OF_PEFT.search, stored)):
        raise InputError(
            "holds an adapter's layers inside a full model, which would lose the adapter. "
            "Save the PEFT model itself, or what its merge_and_unload() returns",
            folder,
            *unmerged[:3],
        )


def _check_filled(report: dict[str, Any], folder: Path) -> None:
    missing = sorted(report["missing_keys"])
    if missing and (wrapped := sorted(filter(OF_WRAPPERS.search, report["unexpected_keys"]))):
        raise InputError(
            "its tensors are named after a wrapper, such as torch.compile's or DDP's. "
            "Save the model that accelerator.unwrap_model returns",
            folder,
            *wrapped[:3],
        )
    if mismatched := sorted(key[0] for key in report["mismatched_keys"]):
        raise InputError(
            "these tensors have other shapes than config.json gives, so the model would be partly "
            "random. Save it with the configuration that it was trained with, and not sharded by "
            "FSDP or tensor parallelism",
            folder,
            *mismatched[:3],
        )
    if missing:
        raise InputError(
            "these tensors are not in its files, so the model would be partly random. "
            "Save the whole causal language model, with its head",
            folder,
            *missing[:3],
        )


def _matrix_dtype(stored: dict[str, Tensor]) -> torch.dtype:
    """The type of the matrices in the files. The configuration can name a narrower one."""
    dtypes = {t.dtype for n, t in stored.items() if t.ndim > 1 and not CONSTANTS.search(n)}
    if len(floats := dtypes & set(FLOATS)) == 1:
        return floats.pop()
    return torch.float64 if torch.float64 in floats else torch.float32


def _undo_rounding(model: PreTrainedModel, stored: dict[str, Tensor]) -> None:
    """Mixed-precision training keeps norms and biases wider than the matrices."""
    for name, weight in model.named_parameters():
        original = stored.get(name)
        if original is not None and original.ndim < 2 and original.shape == weight.shape:
            weight.data = weight.data if weight.to(original.dtype).equal(original) else original
