"""The configuration and tokenizer that `save_pretrained` wrote. Remote code needs consent."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import patch_environment
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import logging as transformers_logging

from llm_triage.core.settings import Loading
from llm_triage.errors import InputError, TriageError, first_line
from llm_triage.models.devices import is_out_of_memory

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "vocab.json",
    "vocab.txt",
    "tekken.json",
)
LFS_POINTER = b"version https://git-lfs"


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
def reading(what: str, subject: object, cure: str = "--debug shows where") -> Iterator[None]:
    """Turn whatever a library raises on a bad folder into one line.

    Give a `cure` only where it fits every failure that has no cause of its own here.
    """
    try:
        # `accelerate launch --use_fsdp` sets this, and all workers but the first would get zeros.
        with without_bars(), patch_environment(FSDP_CPU_RAM_EFFICIENT_LOADING="false"):
            yield
    except Exception as error:
        if isinstance(error, TriageError) or is_out_of_memory(error):
            raise
        if "trust_remote_code" in str(error):
            cure = "If you trust the code that comes with it, add --trust-remote-code"
        elif isinstance(error, ImportError):
            cure = "It needs a package that is not installed"
        elif isinstance(error, PermissionError):
            cure = "Check your right to read it"
        message = f"{what} cannot be read. {cure}"
        raise InputError(message, subject, f"({first_line(error)})") from error


def check_present(file: Path) -> None:
    """A clone or a copy of a model often holds only a stand-in for a file."""
    if file.is_symlink() and not file.exists():
        message = "is a link to a file that is not there. Copy a hub snapshot with `cp -L`"
        raise InputError(message, file)
    if not file.is_file():
        raise InputError("is missing. Copy all of the model's files", file)
    with reading("this file", file), file.open("rb") as opened:
        if opened.read(len(LFS_POINTER)) == LFS_POINTER:
            raise InputError("is a Git LFS pointer, not the file. Run `git lfs pull` there", file)


def read_json(path: Path) -> dict[str, Any]:
    check_present(path)
    with reading("this JSON file", path, "Correct it, or copy it again"):
        return dict(json.loads(path.read_bytes()))


def read_config(folder: Path, loading: Loading) -> PreTrainedConfig:
    written = read_json(folder / "config.json")
    kind = written.get("model_type")
    if isinstance(kind, str) and kind not in CONFIG_MAPPING and "auto_map" not in written:
        message = "the installed transformers does not know this model type. Upgrade transformers"
        raise InputError(message, folder, kind)
    with reading("the model's configuration", folder):
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            folder, trust_remote_code=loading.trust_remote_code
        )
    masked = any("Masked" in name for name in config.architectures or [])
    if config.is_encoder_decoder or masked or auto_class(config) is None:
        raise InputError("is not a causal language model. Name a decoder-only one", folder)
    return config


def auto_class(config: PreTrainedConfig) -> Any:
    """What builds this model. Some that also see images have no entry among the causal ones."""
    own_code = "AutoModelForCausalLM" in (getattr(config, "auto_map", None) or {})
    if own_code or type(config) in MODEL_FOR_CAUSAL_LM_MAPPING:
        return AutoModelForCausalLM
    if type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    return None


def skeleton(config: PreTrainedConfig, loading: Loading) -> PreTrainedModel:
    """The model's modules and shapes, without weights."""
    with reading("the model's configuration", config.name_or_path), torch.device("meta"):
        model: PreTrainedModel = auto_class(config).from_config(
            config, trust_remote_code=loading.trust_remote_code
        )
    return model


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).exists() for name in TOKENIZER_FILES)


def read_tokenizer(folder: Path, loading: Loading) -> PreTrainedTokenizerBase:
    if not has_tokenizer(folder):
        raise InputError(
            "has no tokenizer files. Name the model whose tokenizer it uses with --tokenizer",
            folder,
        )
    check_present(next(folder / name for name in TOKENIZER_FILES if (folder / name).exists()))
    with reading("the tokenizer", folder):
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
            folder, trust_remote_code=loading.trust_remote_code
        )
    return tokenizer


def read_chat_template(folder: Path) -> object:
    """From the places where transformers looks, whether or not a vocabulary lies there."""
    if (file := folder / "chat_template.jinja").exists():
        with reading("the chat template", file):
            return file.read_text(encoding="utf-8")
    files = [folder / name for name in ("tokenizer_config.json", "chat_template.json")]
    templates = (read_json(file).get("chat_template") for file in files if file.exists())
    return next(filter(None, templates), None)
