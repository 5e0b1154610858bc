"""Which rows of the target set are measured, and the sums kept for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from llm_triage.models.devices import wide
from llm_triage.models.placement import PlacedModel
from llm_triage.models.targets import Matrix

Rows = dict[Matrix, Tensor | None]
"""Row indices for each measured matrix. None stands for all of its rows."""
BLOCK_ENTRIES = 1 << 19  # 2 MB in float32


def in_blocks(*matrices: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Views of the same rows of each matrix. On a CPU they are few enough to stay in its cache.

    A chain of elementwise steps then reads memory once, and its temporaries touch no new pages.
    """
    first = matrices[0]
    if not first.is_cpu or first.numel() <= BLOCK_ENTRIES:
        return iter([matrices])
    rows = max(1, BLOCK_ENTRIES // first.shape[1])
    return zip(*(matrix.split(rows) for matrix in matrices), strict=True)


def take(matrix: Tensor, rows: Tensor | None, dim: int = 0) -> Tensor:
    return matrix if rows is None else matrix.index_select(dim, rows.to(matrix.device))


def beside_weights(rows: Rows, placed: PlacedModel) -> Rows:
    """On each matrix's device, so that no pass copies them there."""
    return {m: at if at is None else at.to(placed.weight(m).device) for m, at in rows.items()}


def row_count(matrix: Matrix, rows: Tensor | None) -> int:
    return matrix.rows if rows is None else len(rows)


def evenly(matrices: Sequence[Matrix], count: int) -> Rows:
    """Up to `count` evenly spaced rows of each matrix."""
    return {m: torch.arange(0, m.rows, -(-m.rows // count)) for m in matrices}


def in_parts(rows: Rows, count: int) -> list[Rows]:
    """Split into about equal parts, to be measured one after another in less memory."""
    parts: list[Rows] = [{} for _ in range(count)]
    loads = [0] * count
    for matrix, index in rows.items():  # interleaved, to spread over the devices
        lightest = loads.index(min(loads))
        parts[lightest][matrix] = index
        loads[lightest] += row_count(matrix, index) * matrix.columns
    return [part for part in parts if part]


class Accumulator:
    """q, [selected rows, columns] for each matrix, in float32 or wider on the matrix's device."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._sums: dict[Matrix, Tensor] = {}

    def add_product(self, matrix: Matrix, a: Tensor, b: Tensor, scale: float) -> None:
        """q += scale · a ⊙ b."""
        if matrix not in self._sums:
            self._sums[matrix] = torch.zeros(a.shape, dtype=wide(a.dtype), device=a.device)
        for total, left, right in in_blocks(self._sums[matrix], a, b):
            if a.is_cpu and a is b:  # where mixed types would be copied, once for each argument
                left = right = left.to(total.dtype)
            total.addcmul_(left, right, value=scale)

    def drain(self) -> Iterator[tuple[Matrix, Tensor]]:
        """Hand over each q and forget it. A matrix that no token reached has q = 0."""
        for matrix, index in self.rows.items():
            q = self._sums.pop(matrix, None)
            yield matrix, torch.zeros(row_count(matrix, index), matrix.columns) if q is None else q
