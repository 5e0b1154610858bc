"""How much of a CoFi shift the run's dtype makes by itself."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from llm_triage.core.settings import Protocol
from llm_triage.curvature import shift
from llm_triage.curvature.engine import Engine
from llm_triage.curvature.fisher import fisher, fisher_groups
from llm_triage.curvature.rows import evenly, row_count
from llm_triage.data.encoding import Sample
from llm_triage.models.targets import Matrix

ROWS = 32  # of each matrix
NUDGED_ONE_IN = 8  # of an embedding's entries, which moves it about as far as rounding it does


def rounding_shift(engine: Engine, samples: Sequence[Sample], protocol: Protocol) -> float:
    """The first group's shift, in percent, when the last bit of some embedding entries changes.

    That makes every later rounding fall anew, as any update does, and needs no wider model.
    """
    group, rows = fisher_groups(samples, protocol)[0], evenly(engine.placed.matrices, ROWS)

    def levels() -> dict[Matrix, Tensor]:
        return {m: shift.level(q) for m, q in fisher(engine, group, rows, protocol).drain()}

    before = levels()
    with engine.placed.model.get_input_embeddings().register_forward_hook(_nudge):
        after = levels()
    change, base = [], []
    for matrix, index in rows.items():
        count = row_count(matrix, index)
        weights = torch.full((count,), matrix.rows / count, dtype=torch.float64)
        change.append(shift.squared_change(before[matrix], after[matrix], weights))
        base.append(shift.squared_norm(before[matrix], weights, matrix.size))
    return shift.shift(change, base)


def _nudge(module: nn.Module, inputs: object, output: Tensor) -> Tensor:
    factors = output.new_ones(output.shape[-1])
    factors[::NUDGED_ONE_IN] += torch.finfo(output.dtype).eps
    return output * factors
