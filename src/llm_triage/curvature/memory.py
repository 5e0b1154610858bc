"""Fitting an audit into memory, from the model's shapes alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel

from llm_triage.curvature.engine import pass_tokens
from llm_triage.curvature.packed import LOGITS_AT_ONCE
from llm_triage.errors import InputError
from llm_triage.models.devices import wide
from llm_triage.models.targets import Matrix, decoder_blocks

USABLE = 0.9  # of free memory: the rest is for the allocator's gaps
# For --batch-tokens. On a CPU, larger passes take more memory and are no faster.
BUDGETS = {"cpu": (1024, 512, 256), "cuda": (16384, 8192, 4096, 2048, 1024, 512, 256)}
MOST_PARTS = 64


@dataclass(frozen=True)
class MemoryEstimate:
    """The memory that an audit needs."""

    model: PreTrainedModel
    matrices: list[Matrix]
    dtype: torch.dtype
    device_type: str
    sample_tokens: int
    """In the longest sample."""
    group_tokens: int
    """In the largest group."""
    total_tokens: int
    """In the largest subset."""
    sketch: int = 1
    plain: bool = False
    extra_copies: int = 0
    """Of the target set: merged adapters, displaced weights, first derivatives."""

    @cached_property
    def target_size(self) -> int:
        return sum(matrix.size for matrix in self.matrices)

    @property
    def held_level(self) -> int:
        """The base's q in float16, which waits on the host."""
        return 2 * self.target_size // self.sketch

    def bytes(self, devices: int, parts: int, batch_tokens: int, sums_passes: bool) -> int:
        """The peak on the fullest device."""
        shape, width = self._shape, self.dtype.itemsize
        fullest = -(-shape.blocks // devices)
        spread = (shape.in_blocks + self.extra_copies * self.target_size) * width
        sums = 2 if sums_passes and self.group_tokens > batch_tokens else 1  # q, and a gradient
        spread += sums * self.target_size * wide(self.dtype).itemsize // (self.sketch * parts)
        held = min(pass_tokens(batch_tokens, self.device_type), self.total_tokens)
        held = max(held, min(self.group_tokens, batch_tokens))
        activations = held * shape.a_token * (fullest + 1)
        if self.group_tokens > batch_tokens:  # recomputed: each block's input, and one block
            recomputed = self.group_tokens * (fullest * shape.hidden * width + 2 * shape.a_token)
            activations = max(activations, recomputed)
        logits = min(LOGITS_AT_ONCE[self.device_type], held * shape.vocabulary) * (4 + width)
        if self.plain:
            logits = max(held, self.group_tokens) * shape.vocabulary * (12 + 2 * width)
        one_matrix = 12 * max(matrix.size for matrix in self.matrices)
        on_host = self.held_level if self.device_type == "cpu" else 0
        fixed = shape.outside * width + activations + logits + one_matrix + on_host
        return int(spread * fullest / shape.blocks + fixed)

    @cached_property
    def _shape(self) -> _Sizes:
        blocks = decoder_blocks(self.model)
        embedding: Any = self.model.get_input_embeddings()
        vocabulary, hidden = embedding.weight.shape
        in_blocks = sum(p.numel() for block in blocks for p in block.parameters())
        # Autograd keeps about one vector for each projection's side that is not the residual
        # stream's, one more for the activation function, and each norm's float32 input.
        matrices = [p.shape[-2:] for p in blocks[0].parameters() if p.ndim > 1]
        sides = [rows + columns - hidden for rows, columns in matrices]
        experts = getattr(self.model.config.get_text_config(), "num_experts_per_tok", None) or 1
        a_token = (sum(sides) + max(sides)) * experts * self.dtype.itemsize + 16 * hidden
        outside = self.model.num_parameters() - in_blocks
        return _Sizes(len(blocks), in_blocks, outside, vocabulary, hidden, max(a_token, hidden))


class _Sizes(NamedTuple):
    blocks: int
    in_blocks: int
    outside: int
    vocabulary: int
    hidden: int
    a_token: int
    """Bytes of activations for one token in one block."""


@dataclass(frozen=True)
class Plan:
    devices: int
    parts: int
    """The target set is measured in this many parts, one after another."""
    batch_tokens: int
    sums_passes: bool
    """A group over `batch_tokens` is summed over passes, and not recomputed."""
    bytes: int
    """On the fullest device."""


def plan(estimate: MemoryEstimate, free: int, devices: int, batch_tokens: int | None) -> Plan:
    """The quickest way that fits: one device, then one part, then nothing recomputed."""
    layouts = [(1, 1), *((devices, parts) for parts in range(1, MOST_PARTS + 1))]
    budgets = [batch_tokens] if batch_tokens else BUDGETS[estimate.device_type]
    # Under a whole sample, summing would save no recomputing.
    summing = [n for n in budgets if n >= estimate.sample_tokens or batch_tokens]
    ways = [*((n, True) for n in summing), *((n, False) for n in budgets)]
    for count, parts in layouts:
        for tokens, sums in ways:
            if (needed := estimate.bytes(count, parts, tokens, sums)) <= USABLE * free:
                return Plan(count, parts, tokens, sums, needed)
    raise InputError(
        f"this audit needs {needed / USABLE / 1e9:.3g} GB on each of {devices} device(s), and "
        f"{free / 1e9:.3g} GB are free. Use more GPUs, --dtype bfloat16, or a smaller "
        "--max-length or --batch-tokens",
        reason="too-large",
    )
