"""Architectures differ, so each fast way is tried against plain passes on the model itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from llm_triage.errors import InputError
from llm_triage.models.devices import is_out_of_memory

T = TypeVar("T")
TOLERANCE = {torch.bfloat16: 0.1, torch.float16: 0.02}  # of the logits' spread. Otherwise 1e-3
_chosen: dict[object, Any] = {}


def first_that_agrees(
    model: Any,
    ways: Sequence[T],
    logits: Callable[[T], tuple[Tensor, Tensor]],
    refusal: str | None,
    adapter: object = None,
) -> T:
    """The first of `ways` whose `logits`, its own and the plain ones, are the same.

    It is tried once for each configuration, type and adapter. If none agrees, the model is refused.
    With no `refusal`, the last way is the plain one, and needs no trial.
    """
    dtype = model.get_input_embeddings().weight.dtype
    key = type(model), model.config.to_json_string(use_diff=False), dtype, adapter, *ways
    if key in _chosen:
        return _chosen[key]  # type: ignore[no-any-return]
    for way in ways:
        if refusal is None and way == ways[-1]:
            return _chosen.setdefault(key, way)  # type: ignore[no-any-return]
        try:
            with torch.no_grad():
                found, plain = logits(way)
            error = relative_error(found, plain)
        except Exception as failure:  # an architecture's own code may raise anything
            if is_out_of_memory(failure) or way == ways[-1]:
                raise
            continue
        if not (plain.isfinite().all() and plain.std(-1).all()):
            return way  # these weights show nothing, so the next model is tried again
        if error <= TOLERANCE.get(dtype, 1e-3):
            return _chosen.setdefault(key, way)  # type: ignore[no-any-return]
    raise InputError(f"the architecture {model.config.model_type} {refusal}")


def relative_error(found: Tensor, plain: Tensor) -> float:
    """For logits [rows, positions, V]: of the worst row, its mean ‖found − plain‖ / ‖plain‖.

    Both are centred, as a constant changes no probability.
    """
    found, plain = (x.float() - x.float().mean(-1, keepdim=True) for x in (found, plain))
    return float(((found - plain).norm(dim=-1) / plain.norm(dim=-1)).mean(-1).max())


def some_tokens(model: Any, rows: int, length: int) -> Tensor:
    """[rows, length] ids, the same at every call. Tokenizers number their common words first."""
    words = min(model.config.get_text_config().vocab_size, 2000)
    ids = torch.randint(
        words // 2, words, (rows, length), generator=torch.Generator().manual_seed(0)
    )
    return ids.to(model.get_input_embeddings().weight.device)
