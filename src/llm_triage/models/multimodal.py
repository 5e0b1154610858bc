"""A model that also sees images, and its text model alone: either may be the other's base."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel

from llm_triage.errors import InputError
from llm_triage.models.weights import INERT_SETTINGS, Weights, twin


def is_multimodal(model: PreTrainedModel) -> bool:
    return model.config.get_text_config() is not model.config


def text_part(weights: Weights) -> Weights:
    """The text model, as if it had been saved alone. It shares the tensors."""
    whole: Any = twin(weights.model)
    with torch.device("meta"):
        text = AutoModelForCausalLM.from_config(whole.config.get_text_config())
    text.config = whole.config.get_text_config()
    return _moved(weights, whole, text)


def shaped_like(base: Weights, checkpoint: Weights) -> Weights:
    """`checkpoint` under the base's names. A text model gets the base's other parts."""
    if checkpoint.prompted is not None:
        raise InputError("a prompt adapter needs the very model that it was trained on as the base")
    if is_multimodal(checkpoint.model):
        return text_part(checkpoint)
    whole, text = twin(base.model), twin(checkpoint.model)
    before = whole.config.get_text_config()
    vars(text.config).update({k: v for k, v in vars(before).items() if k in INERT_SETTINGS})
    whole.config.text_config = text.config
    return _moved(checkpoint, text, whole).also_verifying(base.verify)


def needs_reshaping(base: PreTrainedModel, checkpoint: PreTrainedModel) -> bool:
    """Whether just one of them is multimodal, and their text models are of one architecture."""
    kinds = {model.config.get_text_config().model_type for model in (base, checkpoint)}
    return len(kinds) == 1 and is_multimodal(base) != is_multimodal(checkpoint)


def are_of_text_part(adapter_keys: list[str], base: PreTrainedModel) -> bool:
    """Whether an adapter was trained on the text model, apart from the rest of `base`."""
    text_only = any(key.startswith("base_model.model.model.layers.") for key in adapter_keys)
    return text_only and is_multimodal(base) and _decoder_name(base) != "model"


def _moved(weights: Weights, source: Any, target: Any) -> Weights:
    """`weights`, with the decoder and head of `source`, its twin, in `target`."""
    old, new = _decoder_name(source), _decoder_name(target)
    target.set_submodule(new, source.get_decoder())
    target.set_output_embeddings(source.get_output_embeddings())
    kept = target.state_dict().keys()
    changes = {name.replace(old, new, 1): change for name, change in weights.changes.items()}
    changes = {name: change for name, change in changes.items() if name in kept}
    return replace(weights, model=target.eval(), changes=changes)


def _decoder_name(model: Any) -> str:
    decoder = model.get_decoder()
    return str(next(name for name, module in model.named_modules() if module is decoder))
