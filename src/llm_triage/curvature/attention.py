"""Causal attention within each sample of a packed row of T tokens."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface

from llm_triage.models.devices import wide

ATTENTION = "llm_triage_segments"
WIDTH_STEP = 128  # so that a run meets few shapes


class Segments:
    """The samples of a row. For a GPU, they are laid into R rows of L places, longest first."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = list(lengths)
        self.width = -(-max(lengths) // WIDTH_STEP) * WIDTH_STEP
        self._placed: dict[torch.device, tuple[Tensor, Tensor, Tensor | None]] = {}

    @cached_property
    def rows(self) -> list[list[int]]:
        rows: list[list[int]] = []
        room: list[int] = []
        for sample in sorted(range(len(self.lengths)), key=lambda at: -self.lengths[at]):
            length = self.lengths[sample]
            row = next((at for at, left in enumerate(room) if left >= length), len(rows))
            if row == len(rows):
                rows.append([])
                room.append(self.width)
            rows[row].append(sample)
            room[row] -= length
        return rows

    def layout(self, like: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Each place's token [R·L], each token's place [T], and the mask [R, 1, L, L].

        With one sample in each row, being causal hides the padding, and there is no mask.
        """
        if like.device not in self._placed:
            starts = [0, *accumulate(self.lengths)]
            places = torch.empty(starts[-1], dtype=torch.long)
            samples = torch.full((len(self.rows) * self.width,), -1)
            for number, row in enumerate(self.rows):
                at = number * self.width
                for sample in row:
                    start, length = starts[sample], self.lengths[sample]
                    places[start : start + length] = torch.arange(at, at + length)
                    samples[at : at + length] = sample
                    at += length
            tokens = torch.zeros_like(samples).index_put_((places,), torch.arange(len(places)))
            mask = None
            if len(self.rows) < len(self.lengths):
                own = samples.to(like.device).view(-1, 1, self.width, 1)
                mask = (own == own.mT).tril_().to(like.dtype).log_()
            self._placed[like.device] = tokens.to(like.device), places.to(like.device), mask
        return self._placed[like.device]


def most_padding(lengths: Sequence[int]) -> float:
    """The places a token takes in a large pass of such samples. Two rows always hold over one."""
    width = Segments(lengths).width
    return width / (width // lengths[0] * lengths[0]) if len(set(lengths)) == 1 else 2


def in_one_call(
    query: Tensor, key: Tensor, value: Tensor, segments: Segments, scale: float | None
) -> Tensor:
    """Keys are repeated for each query head: grouped, they can fall back on the math kernel."""
    tokens, places, mask = segments.layout(query)

    def in_rows(x: Tensor) -> Tensor:
        rows = x[0].transpose(0, 1).index_select(0, tokens)  # [R·L, heads, d]
        if (repeats := query.shape[1] // x.shape[1]) > 1:
            rows = rows[:, :, None].expand(-1, -1, repeats, -1).flatten(1, 2)
        return rows.view(-1, segments.width, *rows.shape[1:]).transpose(1, 2)

    output = functional.scaled_dot_product_attention(
        in_rows(query), in_rows(key), in_rows(value), mask, is_causal=mask is None, scale=scale
    )
    return output.transpose(1, 2).flatten(0, 1).index_select(0, places)[None]


def one_by_one(
    query: Tensor, key: Tensor, value: Tensor, segments: Segments, scale: float | None
) -> Tensor:
    """No work goes to padding. On a CPU, the backward pass is slower in a narrow type."""
    parts = (x.to(wide(x.dtype)).split(segments.lengths, dim=2) for x in (query, key, value))
    attend = partial(
        functional.scaled_dot_product_attention,
        is_causal=True,
        scale=scale,
        enable_gqa=query.shape[1] != key.shape[1],
    )
    outputs = [attend(*segment).transpose(1, 2) for segment in zip(*parts, strict=True)]
    return torch.cat(outputs, dim=1).to(query.dtype)


def segment_attention(
    module: nn.Module,
    query: Tensor,  # [1, heads, T, d]
    key: Tensor,  # [1, key heads, T, d]
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    segments: Segments,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """[1, T, heads, d]."""
    attend = one_by_one if query.is_cpu else in_one_call
    return attend(query, key, value, segments, scaling), None


AttentionInterface.register(ATTENTION, segment_attention)
