"""PEFT adapters, turned into changes of the base model's own parameters."""

from __future__ import annotations

import re
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel, PeftType, get_peft_model, set_peft_model_state_dict
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import load_peft_weights
from peft.utils.other import AuxiliaryTrainingWrapper, ModulesToSaveWrapper
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from llm_triage.core.records import Notice
from llm_triage.errors import InputError
from llm_triage.models.devices import wide
from llm_triage.models.folders import reading
from llm_triage.models.weights import Delta, Weights, set_parameter, twin

PROMPT_KEYS = ("prompt_embeddings", "prefix_task_")
TOKEN_ROWS = "trainable_tokens_delta"
HARMLESS_INITIALISATIONS = (True, False, "gaussian", "eva", "orthogonal", "mica", "nora")
# These took their first factors out of the base by chance or from data, which is not saved.
UNREPEATABLE_INITIALISATIONS = ("pissa_niter", "corda", "astra", "lora_ga")


def has_adapter(model: nn.Module) -> bool:
    return any(isinstance(m, BaseTunerLayer | AuxiliaryTrainingWrapper) for m in model.modules())


def rewrites_base(config: Any) -> bool:
    """PiSSA and its kin take their first factors out of the base's weights."""
    return getattr(config, "init_lora_weights", True) not in HARMLESS_INITIALISATIONS


def on_other_adapters(names: list[str]) -> list[Notice]:
    message = "It has further adapters that are not active, and were not measured"
    return [Notice(code="other-adapters", message=message, subjects=names)] if names else []


def check_config(config: dict[str, Any], folder: Path) -> None:
    """`config` is what adapter_config.json holds."""
    if (kind := str(config.get("peft_type"))) not in PeftType.__members__:
        message = "the installed peft does not know this kind of adapter. Upgrade peft"
        raise InputError(message, folder, kind)
    if str(start := config.get("init_lora_weights")).startswith(UNREPEATABLE_INITIALISATIONS):
        raise InputError(
            "this initialisation altered the base in a way that cannot be repeated. Save the "
            "merged model, or the adapter with path_initial_model_for_weight_conversion=",
            folder,
            start,
        )


def apply_adapter(base: Weights, folder: Path) -> Weights:
    """`base` with the adapter saved in `folder`. Every key must find its place."""
    if base.prompted is not None:
        raise InputError("the base has a prompt adapter, so it cannot take another one", folder)
    with reading("the adapter", folder), torch.random.fork_rng([]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # what matters among them is checked below
        config: Any = PeftConfig.from_pretrained(str(folder))
        config.inference_mode, config.task_type = False, "CAUSAL_LM"
        if getattr(config, "prompt_tuning_init", None):
            config.prompt_tuning_init = "RANDOM"  # TEXT would fetch a tokenizer
        state = load_peft_weights(str(folder), device="cpu")
        model = twin(base.model)
        if not config.is_prompt_learning:
            for name, change in base.changes.items():
                set_parameter(model, name, change.merged(model.get_parameter(name)))
        config.inference_mode = config.is_prompt_learning  # keeps the prompt, not its encoder
        _make_room(model, state, config)
        wrapped = get_peft_model(model, config)
        for module in wrapped.modules():
            if isinstance(module, ModulesToSaveWrapper):
                saved = module.modules_to_save
                saved.to(wide(next(saved.parameters()).dtype))
        _load_strictly(wrapped, state, folder)
    weights = from_peft(wrapped)
    weights.quantised, weights.verify = base.quantised, base.verify
    if config.is_prompt_learning:
        weights.changes = base.changes
    return weights


def from_peft(wrapped: Any) -> Weights:
    """Take apart a PEFT model, or a model with PEFT's layers in it. `wrapped` must be a twin."""
    wrapped.eval().requires_grad_(False)
    model: Any = wrapped.get_base_model() if isinstance(wrapped, PeftModel) else wrapped
    if isinstance(wrapped, PeftModel) and wrapped.active_peft_config.is_prompt_learning:
        config: Any = wrapped.active_peft_config
        return Weights(model, prompted=wrapped, virtual_tokens=config.num_virtual_tokens)
    layers = [m for m in model.modules() if isinstance(m, BaseTunerLayer)]
    if not has_adapter(model):
        raise InputError("this kind of adapter cannot be merged into weights, so it has no Fisher")
    live = [layer for layer in layers if not layer.merged and not layer.disable_adapters]
    by_module = {(m.get_base_layer(), "weight"): _factors(m) for m in live if _is_plain_lora(m)}
    by_module |= _merged_changes([layer for layer in live if not _is_plain_lora(layer)])
    _unwrap(model, keep_saved=True)
    names = {module: name for name, module in model.named_modules()}
    changes = {f"{names[m]}.{key}": c for (m, key), c in by_module.items() if m in names}
    return Weights(model, changes)


def without_adapter(model: PreTrainedModel) -> Weights:
    """The model that PEFT put its layers into, as it was before. `model` must be a twin."""
    if any(isinstance(m, BaseTunerLayer) and m.merged for m in model.modules()):
        raise InputError(
            "an adapter has been merged into the base model's weights. "
            "Call unmerge_adapter(), or load the base again"
        )
    _unwrap(model, keep_saved=False)
    return Weights(model)


def _make_room(model: PreTrainedModel, state: dict[str, Tensor], config: Any) -> None:
    """Resize for added tokens, and copy each shared parameter that loading would write to."""
    embedding = model.get_input_embeddings()
    name = next(name for name, module in model.named_modules() if module is embedding)
    written = {
        re.sub(r"^base_model\.model\.|\.base_layer|\.token_adapter", "", key): tensor
        for key, tensor in state.items()
    }
    size = len(model.get_parameter(f"{name}.weight"))
    saved = written.get(f"{name}.weight")
    needed = size + _added_tokens(model, config, size) if saved is None else len(saved)
    if needed != size:
        model.resize_token_embeddings(needed, mean_resizing=False)
    for name, weight in model.named_parameters(remove_duplicate=False):
        if rewrites_base(config) or name in written:
            weight.data = weight.data.to(wide(weight.dtype), copy=True)


def _added_tokens(model: PreTrainedModel, config: Any, size: int) -> int:
    """Those that the adapter trains. It holds their whole rows, but only of the input embedding."""
    trained = getattr(config, "trainable_token_indices", getattr(config, "token_indices", None))
    indices = chain(*trained.values()) if isinstance(trained, dict) else trained or ()
    added = {index for index in indices if index >= size}
    ends: Any = model.get_input_embeddings(), model.get_output_embeddings()
    tied = ends[0].weight.data_ptr() == ends[1].weight.data_ptr()
    if added and not (tied and max(added) == size + len(added) - 1):
        raise InputError(
            "the adapter trains added tokens, and its files lack some of their rows. "
            "Save it with save_embedding_layers=True"
        )
    return len(added)


def _load_strictly(wrapped: Any, state: dict[str, Tensor], folder: Path) -> None:
    try:
        report: Any = set_peft_model_state_dict(wrapped, state)
    except KeyError as error:
        message = "the adapter's files lack a tensor that its configuration names"
        raise InputError(f"{message}. Save it again", folder, error.args[0]) from error
    except RuntimeError as error:
        if "size mismatch" not in str(error):
            raise
        raise InputError(
            "the adapter's shapes do not fit the base. Name the model that it was trained on",
            folder,
        ) from error
    trained = {name for name, weight in wrapped.named_parameters() if weight.requires_grad}
    stray = [*report.unexpected_keys, *(key for key in report.missing_keys if key in trained)]
    used = [state[key] for key in state if key.endswith(TOKEN_ROWS) and key not in stray]
    # A tied head is saved with a copy of the embedding's trained rows.
    stray = [key for key in stray if not (key in state and any(map(state[key].equal, used)))]
    if wrapped.active_peft_config.is_prompt_learning:  # the prompt is loaded apart
        stray = [key for key in report.unexpected_keys if not key.startswith(PROMPT_KEYS)]
    if stray:
        raise InputError(
            "some of the adapter's keys have no place in the base, or are missing, so part of the "
            "update would be lost. Name the model that it was trained on, or save it again",
            folder,
            *(key.replace(".default", "") for key in stray[:3]),
        )


def _is_plain_lora(layer: Any) -> bool:
    if type(layer) is not lora.Linear or len(layer.active_adapters) != 1:
        return False
    name = layer.active_adapters[0]
    return name in layer.lora_A and name not in layer.lora_variant and not layer.lora_bias[name]


def _factors(layer: Any) -> Delta:
    """ΔW = s·B·A, with B [outputs, r] and A [r, inputs]."""
    name = layer.active_adapters[0]
    a, b = layer.lora_A[name].weight.detach(), layer.lora_B[name].weight.detach()
    a, b = a.to(wide(a.dtype)), b.to(wide(b.dtype)) * layer.scaling[name]
    return Delta(a.T, b.T) if isinstance(layer.get_base_layer(), Conv1D) else Delta(b, a)


def _merged_changes(layers: list[Any]) -> dict[tuple[nn.Module, str], Delta]:
    """Let PEFT merge each layer into a float32 copy, and keep the difference."""
    originals = {
        (layer.get_base_layer(), key): weight.data
        for layer in layers
        for key, weight in layer.get_base_layer().named_parameters(recurse=False)
    }
    for (module, key), original in originals.items():
        module.get_parameter(key).data = original.to(wide(original.dtype), copy=True)
    for layer in layers:
        with reading("an adapter that cannot be merged", type(layer).__name__):
            layer.merge()
    changes = {}
    for (module, key), original in originals.items():
        changes[module, key] = Delta(module.get_parameter(key).data - original)
    for (module, key), original in originals.items():
        module.get_parameter(key).data = original
    return changes


def _unwrap(parent: nn.Module, keep_saved: bool) -> None:
    for name, child in list(parent.named_children()):
        inner: Any = child
        if isinstance(inner, ModulesToSaveWrapper) and keep_saved and not inner.disable_adapters:
            active = [key for key in inner.active_adapters if key in inner.modules_to_save]
            inner = inner.modules_to_save[active[0]] if active else inner
        if isinstance(inner, AuxiliaryTrainingWrapper):
            inner = inner.original_module
        if isinstance(inner, BaseTunerLayer):
            inner = inner.get_base_layer()
        setattr(parent, name, inner)
        _unwrap(inner, keep_saved)
    vars(parent).pop("peft_config", None)
    vars(parent).pop("_hf_peft_config_loaded", None)
