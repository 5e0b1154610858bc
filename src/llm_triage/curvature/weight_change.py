"""How far each parameter moved, and how much of that the run's dtype would lose."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from llm_triage.errors import NumericalError
from llm_triage.models.devices import wide
from llm_triage.models.placement import Placement
from llm_triage.models.weights import Delta, Weights, address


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


def movement(base: Weights, checkpoint: Weights, placement: Placement) -> Movement:
    """Compared one parameter at a time."""
    moved = Movement()
    stored_before, stored_after = base.parameters(), checkpoint.parameters()
    for (name, *_), shared in distinct_parameters(base, checkpoint):
        before, ran_before = _values(base, name, stored_before[name], placement)
        if shared:
            moved.size[name], moved.change[name] = squared_norm(before), 0.0
        else:
            after, ran_after = _values(checkpoint, name, stored_after[name], placement)
            change = difference(before, after)
            moved.size[name], moved.change[name] = squared_norm(before), squared_norm(change)
            if ran_before is not before or ran_after is not after:
                moved.rounding += squared_norm(difference(ran_before, ran_after) - change)
        if not math.isfinite(moved.size[name]):
            raise NumericalError("the base model's weights are not finite", name)
        if not math.isfinite(moved.change[name]):
            raise NumericalError("its weights are not finite. Use an earlier step of its run", name)
    return moved


def distinct_parameters(base: Weights, checkpoint: Weights) -> Iterator[tuple[list[str], bool]]:
    """Each parameter's names (several if tied on both sides), and whether both sides share it."""
    sides = [(weights.parameters(), weights.changes) for weights in (base, checkpoint)]
    tied: dict[tuple[object, ...], list[str]] = {}
    for name in sides[0][0]:
        identity = tuple(
            (address(stored[name]), id(changes.get(name))) for stored, changes in sides
        )
        tied.setdefault(identity, []).append(name)
    return ((names, before == after) for (before, after), names in tied.items())


def as_meant(stored: Tensor, change: Delta | None) -> Tensor:
    """The parameter with its adapter's change, unrounded."""
    return stored.to(wide(stored.dtype)) if change is None else change.merged(stored)


def difference(before: Tensor, after: Tensor) -> Tensor:
    """after − before, without the rows of added tokens."""
    rows = slice(min(len(before), len(after))) if before.ndim else ...
    return after[rows] - before[rows]


def _values(
    weights: Weights, name: str, stored: Tensor, placement: Placement
) -> tuple[Tensor, Tensor]:
    """The parameter as it is meant, and as it will run: the same object if nothing is rounded."""
    change = weights.changes.get(name)
    rounded = torch.promote_types(stored.dtype, placement.dtype) != placement.dtype
    stored = stored.to(placement.devices[0])
    meant = as_meant(stored, change)
    if change is None or placement.keeps_apart(weights.model, name):
        return meant, meant + (stored.to(placement.dtype) - stored) if rounded else meant
    if placement.merge_as == torch.float32 and placement.dtype == wide(placement.dtype):
        return meant, meant
    return meant, placement.merge(change, stored).to(meant.dtype)


def squared_norm(tensor: Tensor) -> float:
    return float(torch.atleast_2d(tensor).norm(dim=-1).double().square().sum())
