"""What the user named as a model: a folder, a hub id, an adapter or a loaded object."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from llm_triage.core.records import Notice, Tags
from llm_triage.core.settings import Dtype, Loading
from llm_triage.errors import InputError
from llm_triage.models import adapters, folders, loaded, multimodal
from llm_triage.models.devices import pick_device, pick_dtype
from llm_triage.models.full import check_blocks_whole, read_model
from llm_triage.models.hub import locate
from llm_triage.models.weight_files import (
    STEP,
    possible_weights,
    tensors,
    unread,
    watch,
    weight_files,
)
from llm_triage.models.weights import Weights, set_parameter, twin, watch_memory

RECORD = "llm_triage.json"


@dataclass
class Source:
    """A model whose files have been checked. Its weights are read on demand."""

    spec: str | None
    """What the user typed. None for a loaded object."""
    kind: str
    """full, or the adapter's type."""
    shape: PreTrainedModel
    """Its modules and configuration, with or without weights."""
    read: Callable[[], Weights]
    tokenizer_folder: Path | None = None
    tags: Tags = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    folder: Path | None = None


def open_base(source: object, loading: Loading) -> Source:
    """A base model. It is read once, and adapters share its weights."""
    if isinstance(source, Source):
        return source
    base = _open(source, None, loading)
    base.read = cache(base.read)
    return base


def open_checkpoint(source: object, base: Source, loading: Loading) -> Source:
    if isinstance(source, Source):
        return source
    opened = _open(source, base, loading)
    if not multimodal.needs_reshaping(base.shape, opened.shape):
        return opened
    message = "Only one of it and the base is multimodal. Their text models were compared"
    return replace(
        opened,
        shape=multimodal.shaped_like(Weights(base.shape), Weights(opened.shape)).model,
        read=lambda: multimodal.shaped_like(base.read(), opened.read()),
        notices=[*opened.notices, Notice(code="text-model", message=message)],
    )


def load_tokenizer(base: Source, tokenizer: object, loading: Loading) -> PreTrainedTokenizerBase:
    """`tokenizer` (an object, a folder or a hub id) if given, else the base's own."""
    if isinstance(tokenizer, PreTrainedTokenizerBase):
        return tokenizer
    if tokenizer is not None:
        return folders.read_tokenizer(locate(str(tokenizer), loading, weights=False), loading)
    if base.tokenizer_folder is None:
        raise InputError("a loaded base model needs its tokenizer. Pass tokenizer=")
    return folders.read_tokenizer(base.tokenizer_folder, loading)


def private_copy(
    weights: Weights, loading: Loading, dtype: Dtype = "auto", with_prompt: bool = False
) -> Any:
    """A transformers model with its own tensors, or `with_prompt` the prompt adapter around it."""
    if weights.prompted is not None and not with_prompt:
        raise InputError("a prompt adapter cannot be merged into weights. Name its base model")
    device = pick_device(loading.device)
    number = pick_dtype(dtype, device)
    root: Any = twin(weights.prompted or weights.model, lambda w: w.to(device, number, copy=True))
    model = root.get_base_model() if weights.prompted else root
    stored = weights.parameters()
    for name, change in weights.changes.items():
        set_parameter(model, name, change.merged(stored[name].to(device)).to(number))
    model.config.dtype = number
    weights.verify()
    return nn.Module.to(root, device)


def _open(source: object, base: Source | None, loading: Loading) -> Source:
    if isinstance(source, nn.Module):
        weights, kind, notices = loaded.take(source, base.shape if base else None)
        weights.verify = watch_memory(weights)
        return Source(None, kind, weights.model, lambda: weights, notices=notices)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a model cannot be a {type(source).__name__}. "
            "Give a folder, a hub id, or a transformers or peft model"
        )
    spec = str(source)
    folder = locate(spec, loading)
    verify = watch(folder)
    record = folders.read_json(folder / RECORD) if (folder / RECORD).exists() else {}
    full, adapter = (weight_files(folder, stem, loading) for stem in ("model", "adapter_model"))
    if full and (adapter or (folder / "adapter_config.json").exists()):
        raise InputError(
            "holds both a full model and an adapter, so it is unclear which to measure. "
            "Move the adapter's files into a folder of their own",
            spec,
        )
    if adapter:
        opened = _from_adapter(spec, folder, record, base, loading)
    elif full:
        opened = _from_full(spec, folder, full, base, loading)
    else:
        raise InputError(
            "holds no model.safetensors or adapter_model.safetensors. Name a folder that "
            "save_pretrained wrote (for a hub model with .bin files only, add --allow-pickle)",
            spec,
            *(file.name for file in possible_weights(folder)[:3]),
        )
    opened.folder, opened.read = folder, _watched(opened.read, verify)
    opened.notices += unread(folder, full or adapter, loading)
    tags = record.get("tags", {})
    opened.tags = {k: v for k, v in tags.items() if isinstance(v, str | int | float | bool)}
    return opened


def _watched(read: Callable[[], Weights], verify: Callable[[], None]) -> Callable[[], Weights]:
    """`read`, for as long as `verify` finds the files as they were when they were opened."""

    def watched() -> Weights:
        try:
            weights = read()
        finally:  # a file that is half written fails in ways that would mislead
            verify()
        return weights.also_verifying(verify)

    return watched


def _from_full(
    spec: str, folder: Path, files: list[Path], base: Source | None, loading: Loading
) -> Source:
    def read() -> Weights:
        weights = read_model(folder, files, loading)
        if base is not None and weights.notices:
            check_blocks_whole(weights, base.read(), folder)
        return weights

    shape = folders.skeleton(folders.read_config(folder, loading), loading)
    return Source(spec, "full", shape, read, folder)


def _from_adapter(
    spec: str, folder: Path, record: dict[str, Any], base: Source | None, loading: Loading
) -> Source:
    config = folders.read_json(folder / "adapter_config.json")
    adapters.check_config(config, folder)
    recorded, first = config.get("base_model_name_or_path"), record.get("apply_first")
    inside = (file.parent for file in sorted(folder.glob("*/adapter_config.json")))
    others = [path.name for path in inside if path.name != first and not STEP.search(path.name)]
    notices = adapters.on_other_adapters(others)
    if base is None:
        if not recorded or _same_place(recorded, spec):
            raise InputError("is an adapter that names no base model. Merge it first", spec)
        base = open_base(recorded, loading)
        notices += base.notices
    elif recorded and base.spec and not _same_place(recorded, base.spec):
        message = "The adapter records another base model. It was applied to the given one"
        notices.append(Notice(code="adapter-base", message=message, subjects=[recorded]))
    read = base.read
    if first:
        name, at, revision = spec.partition("@")
        local = (folder / first).is_dir()
        earlier = folder / first if local else locate(f"{name}/{first}{at}{revision}", loading)
        read = _watched(_with_adapter(read, earlier, loading), watch(earlier))
    tokenizer = folder if folders.has_tokenizer(folder) else base.tokenizer_folder
    kind = "dora" if config.get("use_dora") else str(config.get("peft_type")).lower()
    read = _with_adapter(read, folder, loading)
    return Source(spec, kind, base.shape, read, tokenizer, notices=notices)


def _with_adapter(
    read_base: Callable[[], Weights], folder: Path, loading: Loading
) -> Callable[[], Weights]:
    if not (files := weight_files(folder, "adapter_model", loading)):
        raise InputError("holds no adapter_model.safetensors. Copy the whole checkpoint", folder)
    names = list(tensors(files, "meta"))

    def read() -> Weights:
        base = read_base()
        if multimodal.are_of_text_part(names, base.model):
            adapted = adapters.apply_adapter(multimodal.text_part(base), folder)
            return multimodal.shaped_like(base, adapted)
        return adapters.apply_adapter(base, folder)

    return read


def _same_place(one: str, other: str) -> bool:
    return Path(one).expanduser().resolve() == Path(other.partition("@")[0]).expanduser().resolve()
