"""--sketch N: measure 1 row in N, and weight each by the inverse of its chance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from llm_triage.core.settings import Protocol
from llm_triage.curvature.engine import Engine, Group
from llm_triage.curvature.fisher import fisher_groups, loss_scale
from llm_triage.curvature.noise import generator
from llm_triage.curvature.rows import Rows
from llm_triage.curvature.shift import LAMBDA
from llm_triage.data.encoding import Sample
from llm_triage.models.devices import non_finite, wide
from llm_triage.models.targets import Matrix

UNIFORM_SHARE = 0.3  # keeps every row's weight under N / 0.3
PILOT_GROUPS = 4  # one group alone misses rows that only the others move


@dataclass(frozen=True)
class Sketch:
    rows: Rows
    weights: dict[Matrix, Tensor]
    """1 / chance for each selected row, in float64. Empty if every row is measured."""

    @classmethod
    def everything(cls, matrices: Sequence[Matrix]) -> Sketch:
        return cls(dict.fromkeys(matrices), {})


def draw_sketch(engine: Engine, samples: Sequence[Sample], protocol: Protocol, seed: str) -> Sketch:
    matrices = engine.placed.matrices
    if protocol.sketch == 1:
        return Sketch.everything(matrices)
    chances = row_chances(_pilot_norms(engine, samples, protocol), protocol.sketch)
    chosen = systematic_draw(chances, seed)
    sizes = [matrix.rows for matrix in matrices]
    sketch = Sketch({}, {})
    for matrix, picked, chance in zip(
        matrices, chosen.split(sizes), chances.split(sizes), strict=True
    ):
        if picked.any():
            sketch.rows[matrix] = picked.nonzero()[:, 0]
            sketch.weights[matrix] = 1 / chance[picked]
    return sketch


def row_chances(norms: Tensor, one_in: int) -> Tensor:
    """chance = rows / N · (0.7 · the row's share of the norms + 0.3 / rows), at most 1."""
    share = norms / norms.sum() if norms.any() else torch.full_like(norms, 1 / len(norms))
    return (((1 - UNIFORM_SHARE) * len(norms) * share + UNIFORM_SHARE) / one_in).clamp(max=1)


def systematic_draw(chances: Tensor, seed: str) -> Tensor:
    """Pick each row with its chance, by one comb over the rows in a shuffled order of size.

    Rows of like chance lie side by side, so every band of sizes gets its exact quota.
    """
    random = generator(torch.device("cpu"), seed)
    jitter = 1 + 0.1 * torch.rand(len(chances), generator=random, dtype=torch.float64)
    order = (chances * jitter).argsort(stable=True)
    start = torch.rand(1, generator=random, dtype=torch.float64)
    teeth = torch.cat([start, start + chances[order].cumsum(0)]).floor()
    return torch.empty(len(chances), dtype=torch.bool).scatter_(0, order, teeth.diff() > 0)


def pilot(samples: Sequence[Sample], protocol: Protocol) -> Sequence[Group]:
    return fisher_groups(samples, protocol)[:PILOT_GROUPS]


def _pilot_norms(engine: Engine, samples: Sequence[Sample], protocol: Protocol) -> Tensor:
    """√Σ ‖ln(1 + q/λ)‖² of every row, over the base's Fishers q on each pilot group."""
    placed = engine.placed
    squares = {m: placed.weight(m).new_zeros(m.rows, dtype=torch.float64) for m in placed.matrices}

    def keep_norms(matrix: Matrix, group: Group, gradient: Tensor) -> None:
        q = gradient.to(wide(gradient.dtype)).mul_(loss_scale(group, protocol)).square_()
        squares[matrix] += q.div_(LAMBDA).log1p_().norm(dim=1).double() ** 2

    engine.gradients(pilot(samples, protocol), dict.fromkeys(squares), keep_norms)
    joined = torch.cat([square.cpu() for square in squares.values()]).sqrt()
    if not joined.isfinite().all():
        raise non_finite("gradient", engine.placed.dtype)
    return joined
