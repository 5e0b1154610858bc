"""Samples into padded batches. Shapes: B samples of at most L tokens."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from llm_triage.data.encoding import Sample

IGNORED = -100
T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    """Samples padded on the right."""

    ids: Tensor
    """[B, L] token ids."""
    mask: Tensor
    """[B, L], false on padding."""
    labels: Tensor
    """[B, L], the token that each position should predict, or -100."""
    positions: Tensor
    """[B, L], where a scored token stands or is predicted: what every mean runs over."""
    texts: tuple[str, ...]
    topic: int = 0
    """The place of its forget corpus among those given."""

    @classmethod
    def of(cls, samples: Sequence[Sample], topic: int = 0) -> Batch:
        ids, scored = padded([s.ids for s in samples]), padded([s.scored for s in samples])
        mask = padded([[True] * len(s.ids) for s in samples])
        predicts = scored.roll(-1, 1)  # the first token is never scored, so nothing wraps round
        labels = ids.roll(-1, 1).masked_fill(~predicts, IGNORED)
        return cls(ids, mask, labels, scored | predicts, tuple(s.text for s in samples), topic)

    @property
    def tokens(self) -> int:
        """How many tokens are scored."""
        return int((self.labels != IGNORED).sum())

    @property
    def rows(self) -> Tensor:
        """[N], the sample that each of the N `positions` belongs to."""
        return self.positions.nonzero()[:, 0]

    def select(self, states: Tensor) -> Tensor:
        """[B, virtual tokens + L, ·] -> [N, ·], at the `positions`."""
        places = self.positions.nonzero(as_tuple=True)  # here, or the host would wait for a GPU
        return states[:, -self.ids.shape[1] :][places]


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    """[B, L], with zeros on the right, where causal attention cannot see them."""
    length, zero = max(map(len, rows)), type(next(chain(*rows)))()
    return torch.from_numpy(np.array([[*row, *[zero] * (length - len(row))] for row in rows]))


def inputs(ids: Tensor, device: torch.device) -> dict[str, Any]:
    """The keywords of a forward pass over rows that are `padded`.

    No padding is masked: none is seen, and some architectures take masked tokens to be on the left.
    """
    ids = ids.to(device)
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "use_cache": False}


def tokens(samples: Sequence[Sample]) -> int:
    return sum(len(sample.ids) for sample in samples)


def in_passes(items: Sequence[T], cost: Callable[[list[T]], int], budget: int) -> Iterator[list[T]]:
    """Consecutive runs of items within the budget. An item over it goes alone."""
    run: list[T] = []
    for item in items:
        if run and cost([*run, item]) > budget:
            yield run
            run = []
        run.append(item)
    if run:
        yield run
