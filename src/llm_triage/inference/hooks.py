"""Reading and editing a model's states while it runs.

Shapes: B rows of L tokens, of which N are selected; the model has width d and V tokens.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from llm_triage.models.targets import decoder_blocks

Forward = Callable[[], Any]
"""Runs the model once, through its adapter if it has one."""
Select = Callable[[Tensor], Tensor]
"""[B, virtual tokens + L, ·] -> [N, ·]."""


class _Reached(Exception):
    """Ends a forward pass at the last block that was asked for."""


@contextmanager
def setting(owner: Any, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def checkpointed(model: Any, enabled: bool) -> Iterator[None]:
    """Keep only each block's input, and run the block again in the backward pass.

    transformers' own switch needs train mode, which would turn the model's dropout on.
    """
    with ExitStack() as stack:
        for block in decoder_blocks(model) if enabled else []:
            again = partial(checkpoint, block.forward, use_reentrant=False)
            stack.enter_context(patch.object(block, "forward", again))
        yield


@contextmanager
def editing(model: Any, block: int, edit: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Pass a block's output [B, L, d] through `edit`."""

    def hook(module: nn.Module, inputs: object, output: Any) -> Any:
        return (edit(output[0]), *output[1:]) if isinstance(output, tuple) else edit(output)

    with decoder_blocks(model)[block].register_forward_hook(hook):
        yield


def states_at(model: Any, forward: Forward, select: Select, blocks: Sequence[int]) -> list[Tensor]:
    """The outputs [N, d] of `blocks`, which ascend. Nothing after the last one runs."""
    found: list[Tensor] = []

    def keep(states: Tensor) -> Tensor:
        found.append(select(states))
        if len(found) == len(blocks):
            raise _Reached
        return states

    with ExitStack() as stack, suppress(_Reached):
        for block in blocks:
            stack.enter_context(editing(model, block, keep))
        forward()
    return found


def logits_at(model: Any, forward: Forward, select: Select) -> Tensor:
    """[N, V]. The head, which dominates memory, sees the selected positions alone."""
    narrowed = False

    def narrow(head: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        nonlocal narrowed
        narrowed = True
        return (select(inputs[0])[None], *inputs[1:])

    with model.get_output_embeddings().register_forward_pre_hook(narrow):
        logits: Tensor = forward().logits
    return logits.squeeze(0) if narrowed else select(logits)


@torch.no_grad()
def read_out(model: Any, states: Tensor) -> Tensor:
    """[N, V], the logits if `states` [N, d] were the last block's output.

    One token is run, so that the final norm, head and soft cap are the architecture's own.
    """
    token = torch.zeros(1, 1, dtype=torch.long, device=model.get_input_embeddings().weight.device)
    with editing(model, -1, lambda own: states[:, None].to(own)):
        logits: Tensor = model(input_ids=token, use_cache=False).logits
    return logits.reshape(len(states), -1)
