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

from llm_triage.inference.selfcheck import first_that_agrees, some_tokens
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
    """Pass a block's output [B, L, d] through `edit`. Several streams lie side by side in d."""
    # Gemma 3n has [streams, B, L, ·], and hyper-connections have [B, L, streams, ·].
    streams = 0 if hasattr(model.config.get_text_config(), "altup_num_inputs") else 2

    def edited(states: Tensor) -> Tensor:
        if states.ndim == 3:
            return edit(states)
        joined = edit(states.movedim(streams, 2).flatten(2))
        return torch.unflatten(joined, 2, (-1, states.shape[-1])).movedim(2, streams)

    def hook(module: nn.Module, inputs: object, output: Any) -> Any:
        if isinstance(output, Tensor):
            return edited(output)
        return type(output)([edited(output[0]), *output[1:]])

    with decoder_blocks(model)[block].register_forward_hook(hook):
        yield


def states_at(model: Any, forward: Forward, select: Select, blocks: Sequence[int]) -> list[Tensor]:
    """The outputs [N, d] of `blocks`, which ascend. Nothing after the last one runs."""
    found: dict[int, Tensor] = {}

    def keep(block: int, states: Tensor) -> Tensor:
        if block not in found:  # of a block that runs in a loop, the first
            found[block] = select(states)
        if len(found) == len(blocks):
            raise _Reached
        return states

    with ExitStack() as stack, suppress(_Reached):
        for block in blocks:
            stack.enter_context(editing(model, block, partial(keep, block)))
        forward()
    return [found[block] for block in blocks]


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

    The model is run, so that the final norm, head and soft cap are the architecture's own: on one
    token, or on one for each state if it insists on the shape of its input.
    """

    def logits(for_each: bool) -> tuple[Tensor, Tensor]:
        forward = partial(model, input_ids=some_tokens(model, 1, 6), use_cache=False)
        (last,) = states_at(model, forward, lambda own: own[0], [-1])
        return _read_out(model, last, for_each)[None], forward().logits

    refusal = "has no lens, as its last block's output does not give its logits"
    return _read_out(model, states, first_that_agrees(model, (False, True), logits, refusal))


def _read_out(model: Any, states: Tensor, for_each: bool) -> Tensor:
    device = model.get_input_embeddings().weight.device
    tokens = torch.zeros(len(states) if for_each else 1, 1, dtype=torch.long, device=device)
    with editing(model, -1, lambda own: states[:, None].to(own)):
        logits: Tensor = model(input_ids=tokens, use_cache=False).logits
    return logits.reshape(len(states), -1)
