"""Whether a checkpoint can be compared with the base at all."""

from __future__ import annotations

import filecmp
from itertools import product
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from llm_triage.core.records import Notice
from llm_triage.core.settings import Loading
from llm_triage.errors import InputError
from llm_triage.models import folders
from llm_triage.models.sources import Source
from llm_triage.models.weights import Weights

NARROW = (torch.bfloat16, torch.float16)
PROBE_TEXT = "The 42 naïve  foxes don't\njump."


def vocabulary(model: PreTrainedModel) -> int:
    embedding: Any = model.get_input_embeddings()
    return len(embedding.weight)


def check_shapes(base: PreTrainedModel, checkpoint: PreTrainedModel, name: str) -> None:
    """The same parameters with the same shapes, apart from the vocabulary's size."""
    ours, theirs = (
        {key: tuple(weight.shape) for key, weight in model.named_parameters(remove_duplicate=False)}
        for model in (base, checkpoint)
    )
    for key in ours | theirs:
        expected, found = ours.get(key), theirs.get(key)
        resized = (
            expected and expected[0] == vocabulary(base) and (vocabulary(checkpoint), *expected[1:])
        )
        if found != expected and (found is None or found != resized):
            raise InputError(
                f"has another shape than the base: {key} is {found or 'absent'}, against "
                f"{expected or 'absent'}. Name the model that it was trained from as the base",
                name,
            )


def check_chat_template(tokenizer: PreTrainedTokenizerBase, checkpoint: Source) -> list[Notice]:
    """Every model reads text in the template of `tokenizer`, whichever it was trained in."""
    folder = checkpoint.folder
    ours, theirs = tokenizer.chat_template, folder and folders.read_chat_template(folder)
    if not theirs or _default_template(ours) == _default_template(theirs):
        return []
    message = (
        "It ships another chat template than the one that the text was put into. If it was "
        "trained in its own, name it with --tokenizer"
    )
    return [Notice(code="chat-template-differs", message=message)]


def _default_template(template: Any) -> str:
    """A tokenizer may hold several by name."""
    if isinstance(template, list):
        template = {entry.get("name"): entry.get("template") for entry in template}
    return str(template.get("default") if isinstance(template, dict) else template).strip()


def check_tokenizer(
    tokenizer: PreTrainedTokenizerBase,
    base: Source,
    checkpoint: Source,
    name: str,
    loading: Loading,
) -> list[Notice]:
    """Every model gets the base's token ids, so they must mean the same to the checkpoint."""
    folder, base_folder = checkpoint.tokenizer_folder, base.tokenizer_folder
    if folder is None or folder == base_folder or not folders.has_tokenizer(folder):
        return []
    files = ["tokenizer.json", "tokenizer_config.json"]
    if base_folder and filecmp.cmpfiles(folder, base_folder, files, shallow=False)[0] == files:
        return []
    other = folders.read_tokenizer(folder, loading)
    ours, theirs = tokenizer.get_vocab(), other.get_vocab()
    if any(theirs.get(token, number) != number for token, number in ours.items()):
        raise InputError(
            "its tokenizer gives the same tokens other ids than the base's, so no shift would "
            "mean anything. Name the model that it was trained from as the base",
            name,
        )
    if ours == theirs and tokenizer.encode(PROBE_TEXT) == other.encode(PROBE_TEXT):
        return []
    added = len(theirs.keys() - ours.keys())
    message = (
        f"Its tokenizer differs from the base's ({added} added tokens). "
        "It was measured on the base's token ids"
    )
    return [Notice(code="tokenizer-differs", message=message)]


def only_cast(base: Weights, checkpoint: Weights) -> torch.dtype | None:
    """The 16-bit type, if any, such that one side's weights are the other's rounded to it."""
    if base.changes or checkpoint.changes or checkpoint.prompted:
        return None
    before, after = base.parameters(), checkpoint.parameters()
    for dtype, (wide, cast) in product(NARROW, [(before, after), (after, before)]):
        if wide is after and any(t.ndim > 1 and t.equal(t.to(dtype).to(t)) for t in wide.values()):
            continue  # a cast changes every matrix, so this is a small update
        pairs = ((wide[name], cast[name].to(wide[name].device)) for name in before)
        if all(b.equal(a.to(dtype).to(b)) or b.float().equal(a.float()) for a, b in pairs):
            return dtype
    return None
