"""The Fishers of a subset's disjoint blocks, from the gradients of the subset's own pass.

A block is a run of whole groups. Only the spread of the blocks' shifts is used, so a few thousand
rows stand for the target set.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from llm_triage.curvature.rows import Accumulator, row_count
from llm_triage.curvature.sketch import Sketch
from llm_triage.models.targets import Matrix

ROWS = 4096  # of all matrices together


@dataclass(frozen=True)
class Blocks:
    count: int = 0
    groups: int = 1
    """In each block. The groups that are left over are in none."""


class BlockFishers:
    """On the `thinned` rows. Its `add` is the `also` of `fisher`."""

    def __init__(self, blocks: Blocks, sketch: Sketch) -> None:
        self.groups, self.stride = blocks.groups, _stride(sketch)
        self.sums = [Accumulator(thinned(sketch).rows) for _ in range(blocks.count)]

    def add(self, group: int, matrix: Matrix, gradient: Tensor, scale: float) -> None:
        if (block := group // self.groups) < len(self.sums):
            few = gradient[:: self.stride]
            self.sums[block].add_product(matrix, few, few, scale / self.groups)


def _stride(sketch: Sketch) -> int:
    """Odd, so that it meets every place within an attention head."""
    return sum(row_count(matrix, rows) for matrix, rows in sketch.rows.items()) // ROWS | 1


def thinned(sketch: Sketch) -> Sketch:
    """Evenly spaced ones of its rows, each weighted for those that it stands for."""
    stride, few = _stride(sketch), Sketch({}, {})
    for matrix, rows in sketch.rows.items():
        every = torch.arange(matrix.rows) if rows is None else rows
        weights = sketch.weights.get(matrix, torch.ones(len(every), dtype=torch.float64))
        few.rows[matrix] = kept = every[::stride]
        few.weights[matrix] = weights[::stride] * (len(every) / len(kept))
    return few
