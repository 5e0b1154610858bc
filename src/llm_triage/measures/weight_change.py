"""How far each parameter moved, and how much of that the run's number type would lose."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from llm_triage.errors import NumericalError
from llm_triage.models.devices import wide
from llm_triage.models.stage import Stage
from llm_triage.models.weights import Weights, address


@dataclass
class Movement:
    """Squared norms by parameter name."""

    size: dict[str, float] = field(default_factory=dict)
    """‖W‖²."""
    change: dict[str, float] = field(default_factory=dict)
    """‖W′ − W‖²."""
    rounding: float = 0.0
    """Σ ‖(W′ − W as they will run) − (W′ − W)‖²."""

    def percent(self, names: list[str]) -> float:
        """100 · ‖θ′ − θ‖ / ‖θ‖ over `names`. What moved away from all zeros reads 100."""
        change, size = (math.fsum(sums[n] for n in names) for sums in (self.change, self.size))
        return 100 * math.sqrt(change / (size or change or 1))

    @property
    def share_lost(self) -> float:
        return math.sqrt(self.rounding / (math.fsum(self.change.values()) or 1))


def movement(base: Weights, checkpoint: Weights, stage: Stage) -> Movement:
    """Compared one parameter at a time. Rows of added tokens are left out."""
    moved, seen = Movement(), set()
    sides = [(weights, weights.parameters()) for weights in (base, checkpoint)]
    for name in sides[0][1]:
        identity = tuple((address(p[name]), id(w.changes.get(name))) for w, p in sides)
        if identity in seen:  # tied on both sides
            continue
        seen.add(identity)
        (before, ran_before), (after, ran_after) = (
            _values(weights, name, parameters[name], stage) for weights, parameters in sides
        )
        rows = slice(min(len(before), len(after))) if before.ndim else ...
        change = after[rows] - before[rows]
        moved.size[name], moved.change[name] = _squared(before), _squared(change)
        if not math.isfinite(moved.size[name]):
            raise NumericalError("the base model's weights are not finite", name)
        if not math.isfinite(moved.change[name]):
            raise NumericalError("its weights are not finite. Use an earlier step of its run", name)
        if ran_before is not before or ran_after is not after:
            moved.rounding += _squared(ran_after[rows] - ran_before[rows] - change)
    return moved


def _values(weights: Weights, name: str, stored: Tensor, stage: Stage) -> tuple[Tensor, Tensor]:
    """The parameter as it is meant, and as it will run: the same object if nothing is rounded."""
    change = weights.changes.get(name)
    rounded = torch.promote_types(stored.dtype, stage.dtype) != stage.dtype
    stored = stored.to(stage.devices[0])
    meant = stored.to(wide(stored.dtype)) if change is None else change.merged(stored)
    if change is None or stage.keeps_apart(weights.model, name):
        return meant, meant + (stored.to(stage.dtype) - stored) if rounded else meant
    if stage.merge_as == torch.float32 and stage.dtype == wide(stage.dtype):
        return meant, meant
    return meant, stage.merge(change, stored).to(meant.dtype)


def _squared(tensor: Tensor) -> float:
    return float(torch.atleast_2d(tensor).norm(dim=-1).double().square().sum())
