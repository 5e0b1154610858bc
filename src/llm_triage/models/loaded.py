"""A model that the caller has loaded. PEFT and training change such a model in place."""

from __future__ import annotations

from typing import Any

from peft import PeftModel
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import nn
from transformers import PreTrainedModel

from llm_triage.core.records import Notice
from llm_triage.errors import InputError
from llm_triage.models import adapters
from llm_triage.models.weights import Weights, address, twin


def take(source: nn.Module, base: PreTrainedModel | None) -> tuple[Weights, str, list[Notice]]:
    """Its weights, kind and warnings. With no `base`, it is the base."""
    model: Any = getattr(source, "_orig_mod", source)  # torch.compile's wrapper
    known, wrapped = isinstance(model, PreTrainedModel), isinstance(model, PeftModel)
    if not (known or wrapped) or not model.can_generate():
        raise InputError(
            f"a {type(model).__name__} is not a causal language model. "
            "Load it with AutoModelForCausalLM, or unwrap it"
        )
    if any(p.is_meta or not p.is_floating_point() or p.shape == (0,) for p in model.parameters()):
        raise InputError(
            "the loaded model is quantised, sharded or partly offloaded. "
            "Give its folder or hub id instead"
        )
    own_adapter = wrapped or getattr(model, "_hf_peft_config_loaded", False)
    if base is None and adapters.has_adapter(model) and not own_adapter:
        return _under_peft(model)
    kind = str(model.peft_type.value).lower() if wrapped else "full"
    if own_adapter or adapters.has_adapter(model):
        return adapters.from_peft(twin(model)), kind, _on_idle_adapters(model)
    notices = []
    if base is not None and {*map(address, model.parameters())} == {
        *map(address, base.parameters())
    }:
        message = (
            "It is the same object as the base. Training and merge_and_unload() change a model "
            "in place: load the base again"
        )
        notices.append(Notice(code="same-object", message=message))
    return Weights(twin(model)), kind, notices


def _under_peft(model: Any) -> tuple[Weights, str, list[Notice]]:
    """get_peft_model(base) changes `base` in place: left so, both sides would be equal."""
    configs = getattr(model, "peft_config", {}).values()
    if rewriting := [str(c.init_lora_weights) for c in configs if adapters.rewrites_base(c)]:
        raise InputError(
            "this initialisation of an adapter has altered the base model's own weights. "
            "Load the base again, or give its folder",
            *rewriting,
        )
    weights = adapters.without_adapter(twin(model))
    message = "PEFT has put its layers into the base model. The base was measured without them"
    notices = [Notice(code="adapter-in-base", message=message)]
    originals = {address(p): name for name, p in weights.model.named_parameters()}
    trained = (originals.get(address(p)) for p in model.parameters() if p.requires_grad)
    if names := list(filter(None, trained)):
        message = (
            "These weights of the base are trained along with the adapter, so the shifts miss "
            "their change. Load the base again, or give its folder"
        )
        notices.append(Notice(code="base-altered", message=message, subjects=names))
    return weights, "full", notices


def _on_idle_adapters(model: Any) -> list[Notice]:
    layers = [m for m in model.modules() if isinstance(m, BaseTunerLayer)]
    used = {name for layer in layers for name in layer.merged_adapters}
    used |= {name for m in layers if not m.disable_adapters for name in m.active_adapters}
    idle = sorted(getattr(model, "peft_config", {}).keys() - used) if layers else []
    return adapters.on_other_adapters(idle)
