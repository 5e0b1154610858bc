"""Many token sequences through a model in few passes.

Sequences that start alike go in one row as a prefix tree, whose attention mask lets each token
see its ancestors alone. Others are sorted by length and padded.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate, compress, pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from llm_triage.inference.batches import in_passes, inputs, padded
from llm_triage.inference.hooks import Forward, Select
from llm_triage.inference.selfcheck import first_that_agrees, some_tokens
from llm_triage.models.devices import context_length, without_cudnn_attention
from llm_triage.models.placement import PlacedModel

TREE_TOKENS = {"cpu": 256, "cuda": 2048}  # beyond the longest sequence: attention is quadratic
LEAST_SHARED = 0.2  # of all tokens, for a tree to pay for its mask
Ids = tuple[int, ...]


def read_positions(
    placed: PlacedModel,
    sequences: Sequence[Ids],
    wanted: Sequence[Sequence[bool]],
    read: Callable[[Forward, Select], Tensor],
    batch_tokens: int,
    most_wanted: int,
) -> Iterator[tuple[int, Tensor]]:
    """Each sequence's index, with the rows that `read` gives at its `wanted` positions."""
    for batch, found, rows in read_passes(
        placed, sequences, wanted, read, batch_tokens, most_wanted
    ):
        for at, own in zip(batch, rows.split([sum(wanted[at]) for at in batch]), strict=True):
            yield at, found[own]


def read_passes(
    placed: PlacedModel,
    sequences: Sequence[Ids],
    wanted: Sequence[Sequence[bool]],
    read: Callable[[Forward, Select], Tensor],
    batch_tokens: int,
    most_wanted: int,
) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """For each pass: its sequences, what `read` gave, and the row of each wanted position in turn.

    A pass holds `batch_tokens` tokens and `most_wanted` rows at most, or else one sequence. It
    keeps no gradients.
    """
    check_causal(placed.model)
    order = sorted(range(len(sequences)), key=lambda at: sequences[at])
    shared = {b: common_length(sequences[a], sequences[b]) for a, b in pairwise(order)}
    lengths, counts = [len(ids) for ids in sequences], [sum(flags) for flags in wanted]
    as_tree = sum(shared.values()) > LEAST_SHARED * sum(lengths) and takes_tree(
        placed, max(lengths)
    )
    if as_tree:
        batch_tokens = min(batch_tokens, max(lengths) + TREE_TOKENS[placed.device.type])
    else:
        order.sort(key=lambda at: -lengths[at])

    # Running totals along `order`, so that the cost of a stretch of it is a difference.
    new_tokens = [0, *accumulate(lengths[at] - shared.get(at, 0) for at in order)]
    read_rows = [0, *accumulate(counts[at] for at in order)]

    switch = rope_switch(placed)

    def cost(stretch: list[int]) -> int:
        first, end = stretch[0], stretch[-1] + 1
        if lengths[order[end - 1]] <= switch < lengths[order[first]]:
            return batch_tokens + 1
        held = len(stretch) * lengths[order[first]]
        if as_tree:
            held = lengths[order[first]] + new_tokens[end] - new_tokens[first + 1]
        return max(held, (read_rows[end] - read_rows[first]) * batch_tokens // most_wanted)

    for stretch in in_passes(range(len(order)), cost, batch_tokens):
        batch = [order[place] for place in stretch]
        chosen = [sequences[at] for at in batch]
        with torch.no_grad():
            found, rows = one_pass(placed, chosen, [wanted[at] for at in batch], read, as_tree)
        yield batch, found, rows


def one_pass(
    placed: PlacedModel,
    sequences: Sequence[Ids],
    wanted: Sequence[Sequence[bool]],
    read: Callable[[Forward, Select], Tensor],
    as_tree: bool,
) -> tuple[Tensor, Tensor]:
    """What `read` gives, and the row of each wanted position in turn."""
    with without_cudnn_attention(), ExitStack() as stack:
        if as_tree and len(sequences) > 1:
            ids, paths = _tree(placed, sequences, stack)
        else:
            ids = padded(sequences)
            paths = torch.arange(ids.numel()).view_as(ids).tolist()  # places in `ids`
        pairs = zip(paths, wanted, strict=True)
        places = [place for path, own in pairs for place in compress(path, own)]
        distinct, rows = torch.tensor(places, dtype=torch.long).unique(return_inverse=True)
        forward = partial(placed.runner, **inputs(ids, placed.device))
        return read(forward, partial(_select, distinct, ids.shape[1])), rows


def tree_is_cheaper(placed: PlacedModel, sequences: Sequence[Ids]) -> bool:
    """Than padding. In a row of L tokens, attention costs about L / 3d of the products."""
    order, longest = sorted(sequences), max(map(len, sequences))
    nodes = sum(map(len, order)) - sum(common_length(a, b) for a, b in pairwise(order))
    table: Any = placed.model.get_input_embeddings()
    width: int = table.weight.shape[-1]
    is_cheaper = nodes * (3 * width + nodes) < len(order) * longest * (3 * width + longest)
    return is_cheaper and takes_tree(placed, longest)


def common_length(a: Ids, b: Ids) -> int:
    """Of the start that they share."""
    differing = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def check_causal(model: Any) -> None:
    """Refuses a model whose tokens see later ones, as no score of its would mean anything."""

    def logits(length: int) -> tuple[Tensor, Tensor]:
        ids = some_tokens(model, 2, min(3 * length, context_length(model.config)))
        ids[1, :length] = ids[0, :length]
        both = model(**inputs(ids, ids.device)).logits[:, :length]
        return both[:1], both[1:]

    refusal = "is not causal as it is set up: its tokens see later ones. Name a decoder-only model"
    first_that_agrees(model, [4], logits, refusal)


def rope_switch(placed: PlacedModel) -> float:
    """LongRoPE gives a whole pass other frequencies if its longest text has more tokens."""
    rope = getattr(placed.model.config.get_text_config(), "rope_parameters", None) or {}
    kinds = [rope, *(one for one in rope.values() if isinstance(one, dict))]  # or by layer type
    long = (one for one in kinds if one.get("rope_type") == "longrope")
    lengths = (one["original_max_position_embeddings"] for one in long)
    return float(min(lengths, default=torch.inf) - placed.virtual_tokens)


def takes_tree(placed: PlacedModel, longest: int) -> bool:
    """Whether tokens meet only in attention that obeys a given mask and given positions."""
    model, config = placed.model, placed.model.config.get_text_config()
    if not model.is_backend_compatible() or getattr(config, "is_decoder", False):
        return False  # its own attention, or an encoder's numbering of positions
    if longest > rope_switch(placed):
        return False
    return "position_ids" in inspect.signature(model.forward).parameters and all(
        type(layer) in (DynamicLayer, DynamicSlidingWindowLayer)
        and getattr(layer, "sliding_window", torch.inf) >= longest + placed.virtual_tokens
        for layer in DynamicCache(config=config).layers
    )


def _select(places: Tensor, width: int, states: Tensor) -> Tensor:
    return states[places // width, places % width - width]  # from the end: no virtual tokens


def _tree(
    placed: PlacedModel, sequences: Sequence[Ids], stack: ExitStack
) -> tuple[Tensor, list[list[int]]]:
    """One row's ids and paths. Until `stack` closes, the model gets the tree's mask."""
    nodes: dict[tuple[int, int], int] = {}  # by parent and token
    paths: dict[Ids, list[int]] = {}
    for ids in sorted(sequences):
        node = -1
        paths[ids] = [node := nodes.setdefault((node, token), len(nodes)) for token in ids]
    virtual = placed.virtual_tokens
    # They were added in sorted order, so a token's descendants follow it without a gap.
    last = {node: path[-1] for path in paths.values() for node in path}
    ends = torch.tensor([len(nodes)] * virtual + list(last.values())) + virtual
    places = torch.arange(len(ends), device=placed.device)
    sees = (places <= places[:, None]) & (places[:, None] <= ends.to(placed.device))
    bias = torch.zeros_like(sees, dtype=placed.dtype).masked_fill(
        ~sees, torch.finfo(placed.dtype).min
    )
    mask, positions = bias[None, None], sees.sum(1)[None] - 1

    def replace(model: Any, args: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        # Inside the adapter, which takes no such mask. A prefix adds keys, but no queries.
        first = virtual if any(isinstance(value, Cache) for value in options.values()) else 0
        own = {"attention_mask": mask[:, :, first:], "position_ids": positions[:, first:]}
        return args, options | own

    stack.enter_context(placed.model.register_forward_pre_hook(replace, with_kwargs=True))
    return torch.tensor([[token for _, token in nodes]]), [paths[ids] for ids in sequences]
