"""Reading what `save_pretrained` wrote. Pickles and remote code need the user's consent."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import logging as transformers_logging

from llm_triage.core.settings import Loading
from llm_triage.errors import InputError, TriageError, first_line, import_extra
from llm_triage.models.devices import is_out_of_memory
from llm_triage.models.weights import Weights

TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "tekken.json")
FLOATS = {"F64": torch.float64, "F32": torch.float32, "BF16": torch.bfloat16, "F16": torch.float16}


@contextmanager
def without_bars() -> Iterator[None]:
    bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        if bars:
            transformers_logging.enable_progress_bar()


@contextmanager
def reading(what: str, subject: object) -> Iterator[None]:
    """Turn whatever a library raises on a bad folder into one line."""
    try:
        with without_bars():
            yield
    except Exception as error:
        if isinstance(error, TriageError) or is_out_of_memory(error):
            raise
        hint = "Save or download it again"
        if "trust_remote_code" in str(error):
            hint = "If you trust the code that comes with it, add --trust-remote-code"
        message = f"{what} cannot be read. {hint}"
        raise InputError(message, subject, f"({first_line(error)})") from error


def read_json(path: Path) -> dict[str, Any]:
    with reading("this JSON file", path):
        return dict(json.loads(path.read_bytes()))


def weight_files(folder: Path, stem: str, loading: Loading) -> list[Path]:
    """The files of the weights called `stem` (model or adapter_model), checked to be whole."""
    index, single = folder / f"{stem}.safetensors.index.json", folder / f"{stem}.safetensors"
    if single.exists() or index.exists():
        names = (
            [single.name] if single.exists() else read_json(index).get("weight_map", {}).values()
        )
        files = [folder / name for name in sorted(set(names))]
        for file in files:
            with reading("this weight file", file), safe_open(file, "pt"):
                pass
        return files
    pickles = sorted(folder.glob("pytorch_model*.bin" if stem == "model" else f"{stem}.bin"))
    if pickles and not loading.allow_pickle:
        raise InputError(
            "the weights are in a pickle format, which can run code. "
            "Save them as safetensors or, if you trust them, add --allow-pickle",
            folder,
        )
    return pickles


def read_config(folder: Path, loading: Loading) -> PreTrainedConfig:
    with reading("the model's configuration", folder):
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            folder, trust_remote_code=loading.trust_remote_code
        )
    if config.is_encoder_decoder or any("Masked" in name for name in config.architectures or []):
        raise InputError("is not a causal language model. Name a decoder-only one", folder)
    return config


def skeleton(config: PreTrainedConfig, loading: Loading) -> PreTrainedModel:
    """The model's modules and shapes, without weights."""
    with reading("the model's configuration", config.name_or_path), torch.device("meta"):
        model: PreTrainedModel = AutoModelForCausalLM.from_config(
            config, trust_remote_code=loading.trust_remote_code
        )
    return model


def read_model(folder: Path, loading: Loading) -> Weights:
    """A full model on the host, mapped from its files and not rounded."""
    files = weight_files(folder, "model", loading)
    quantisation = getattr(read_config(folder, loading), "quantization_config", None)
    if quantisation:
        if quantisation.get("quant_method", "bitsandbytes") != "bitsandbytes":
            raise InputError(
                "only bitsandbytes quantisation can be measured. Save the model dequantised", folder
            )
        import_extra("bitsandbytes", "quantised")
    with reading("the model", folder):
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=_stored_dtype(files),
            device_map={"": "cpu"} if quantisation else None,
            use_safetensors=files[0].suffix == ".safetensors",
            trust_remote_code=loading.trust_remote_code,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    model, report = loaded
    absent = sorted([*report["missing_keys"], *(key[0] for key in report["mismatched_keys"])])
    unmerged = sorted(key for key in report["unexpected_keys"] if "lora_" in key)
    if absent or unmerged:
        raise InputError(
            "the weights do not fit their own configuration, so the model would be partly random "
            "or lose its adapter. Save it again with save_pretrained",
            folder,
            *(absent + unmerged)[:3],
        )
    if quantisation:
        model = model.dequantize(torch.float32)
    return Weights(model.eval().requires_grad_(False), quantised=bool(quantisation))


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).exists() for name in TOKENIZER_FILES)


def read_tokenizer(folder: Path, loading: Loading) -> PreTrainedTokenizerBase:
    if not has_tokenizer(folder):
        raise InputError(
            "has no tokenizer files. Name the model whose tokenizer it uses with --tokenizer",
            folder,
        )
    with reading("the tokenizer", folder):
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
            folder, trust_remote_code=loading.trust_remote_code
        )
    return tokenizer


def _stored_dtype(files: list[Path]) -> torch.dtype:
    """The type of the matrices in the files. The configuration can name a narrower one."""
    found = set()
    for file in files:
        if file.suffix == ".safetensors":
            with safe_open(file, "pt") as tensors:
                slices = [tensors.get_slice(key) for key in tensors.keys()]  # noqa: SIM118
                found |= {s.get_dtype() for s in slices if len(s.get_shape()) > 1}
    dtypes = {FLOATS[name] for name in found & set(FLOATS)}
    if len(dtypes) == 1:
        return dtypes.pop()
    return torch.float64 if torch.float64 in dtypes else torch.float32
