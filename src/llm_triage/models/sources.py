"""What the user named as a model: a folder, a hub id, an adapter or a loaded object."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from peft import PeftModel
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from llm_triage.core.records import Notice, Tags
from llm_triage.core.settings import Dtype, Loading
from llm_triage.errors import InputError
from llm_triage.models import adapters, folders
from llm_triage.models.devices import pick_device, pick_dtype
from llm_triage.models.hub import locate
from llm_triage.models.weights import Weights, set_parameter, twin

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


def open_base(source: object, loading: Loading) -> Source:
    """A base model. It is read once, and adapters share its weights."""
    if isinstance(source, Source):
        return source
    base = _open(source, None, loading, as_base=True)
    base.read = cache(base.read)
    return base


def open_checkpoint(source: object, base: Source, loading: Loading) -> Source:
    return source if isinstance(source, Source) else _open(source, base, loading, as_base=False)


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
    return nn.Module.to(root, device)


def _open(source: object, base: Source | None, loading: Loading, as_base: bool) -> Source:
    if isinstance(source, nn.Module):
        return _from_object(source, as_base)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a model cannot be a {type(source).__name__}. "
            "Give a folder, a hub id, or a transformers or peft model"
        )
    spec = str(source)
    folder = locate(spec, loading)
    record = folders.read_json(folder / RECORD) if (folder / RECORD).exists() else {}
    full = folders.weight_files(folder, "model", loading)
    is_adapter = (folder / "adapter_config.json").exists()
    if full and is_adapter:
        raise InputError(
            "holds both a full model and an adapter, so it is unclear which to measure. "
            "Move the adapter's files into a folder of their own",
            spec,
        )
    if is_adapter and folders.weight_files(folder, "adapter_model", loading):
        opened = _from_adapter(spec, folder, record, base, loading)
    elif full:
        shape = folders.skeleton(folders.read_config(folder, loading), loading)
        opened = Source(spec, "full", shape, lambda: folders.read_model(folder, loading), folder)
    else:
        raise InputError(
            "holds no model.safetensors or adapter_model.safetensors. Name a folder that "
            "save_pretrained wrote (for a hub model with .bin files only, add --allow-pickle)",
            spec,
        )
    tags = record.get("tags", {})
    opened.tags = {k: v for k, v in tags.items() if isinstance(v, str | int | float | bool)}
    return opened


def _from_adapter(
    spec: str, folder: Path, record: dict[str, Any], base: Source | None, loading: Loading
) -> Source:
    config = folders.read_json(folder / "adapter_config.json")
    recorded = config.get("base_model_name_or_path")
    notices = []
    if base is None:
        if not recorded or _same_place(recorded, spec):
            raise InputError("is an adapter that names no base model. Merge it first", spec)
        base = open_base(recorded, loading)
    elif recorded and base.spec and not _same_place(recorded, base.spec):
        message = "The adapter records another base model. It was applied to the given one"
        notices.append(Notice(code="adapter-base", message=message, subjects=[recorded]))
    stack = [folder]
    if first := record.get("apply_first"):
        name, at, revision = spec.partition("@")
        local = (folder / first).is_dir()
        stack.insert(
            0, folder / first if local else locate(f"{name}/{first}{at}{revision}", loading)
        )
        folders.weight_files(stack[0], "adapter_model", loading)
    read_base = base.read

    def read() -> Weights:
        weights = read_base()
        for adapter in stack:
            weights = adapters.apply_adapter(weights, adapter)
        return weights

    tokenizer = folder if folders.has_tokenizer(folder) else base.tokenizer_folder
    kind = "dora" if config.get("use_dora") else str(config.get("peft_type")).lower()
    return Source(spec, kind, base.shape, read, tokenizer, notices=notices)


def _same_place(one: str, other: str) -> bool:
    return Path(one).expanduser().resolve() == Path(other.partition("@")[0]).expanduser().resolve()


def _from_object(source: nn.Module, as_base: bool) -> Source:
    model: Any = getattr(source, "_orig_mod", source)  # torch.compile's wrapper
    known, wrapped = isinstance(model, PreTrainedModel), isinstance(model, PeftModel)
    if not (known or wrapped) or not model.can_generate():
        raise InputError(
            f"a {type(model).__name__} is not a causal language model. "
            "Load it with AutoModelForCausalLM"
        )
    if any(p.is_meta or not p.is_floating_point() for p in model.parameters()):
        raise InputError(
            "the loaded model is quantised or partly offloaded. Give its folder or hub id instead"
        )
    own_adapter = wrapped or getattr(model, "_hf_peft_config_loaded", False)
    notices = []
    if as_base and adapters.has_adapter(model) and not own_adapter:
        # get_peft_model(base) changes `base` in place: left so, both sides would be equal.
        weights = adapters.without_adapter(twin(model))
        message = "PEFT has put its layers into the base model. The base was measured without them"
        notices.append(Notice(code="adapter-in-base", message=message))
    elif own_adapter or adapters.has_adapter(model):
        weights = adapters.from_peft(twin(model))
    else:
        weights = Weights(twin(model))
    kind = str(model.peft_type.value).lower() if wrapped else "full"
    return Source(None, kind, weights.model, lambda: weights, notices=notices)
