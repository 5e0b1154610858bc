"""Axes whose ticks and pixel positions are known before drawing, so that labels can be placed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

DECADES = 30  # largest over smallest, beyond which an axis turns logarithmic
TICK_GAP = 26  # pixels


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    length: int
    """In pixels."""
    knee: float | None = None
    """None: linear. Else sign(v)·ln(1 + |v|/knee), a log axis that can hold 0."""
    ticks: tuple[float, ...] = ()
    """Default: round numbers."""

    @classmethod
    def around(
        cls, values: Sequence[float], reach: Sequence[float], length: int, knee: float | None = None
    ) -> Axis:
        """An axis for `values` that also shows 0 and everything in `reach`."""
        sizes = sorted(abs(value) for value in values if value)
        spans_decades = sizes and sizes[-1] > DECADES * sizes[0]
        knee = (knee or (1 if sizes[-1] > 10 else 0.1)) if spans_decades else None
        bare = cls(min(0, *values, *reach), max(0, *values, *reach), length, knee)
        low, high = bare._warp(bare.low), bare._warp(bare.high)
        room = (high - low) or 1
        return cls(bare._unwarp(low - 0.04 * room), bare._unwarp(high + 0.08 * room), length, knee)

    def pixel(self, value: float) -> float:
        low, high = self._warp(self.low), self._warp(self.high)
        return self.length * (self._warp(value) - low) / (high - low)

    def clamp(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def encoding(self, title: str) -> dict[str, Any]:
        """Keywords for alt.X or alt.Y."""
        scale: dict[str, object] = {"domain": [self.low, self.high], "nice": False, "zero": False}
        axis: dict[str, object] = {"title": title, "format": ".6~g", "grid": False, "tickCount": 7}
        if self.knee:
            scale |= {"type": "symlog", "constant": self.knee}
            axis = {"title": f"{title}, log scale", "format": ".6~g", "grid": False}
            axis["values"] = self._ticks(self.knee)
        if self.ticks:
            axis["values"] = list(self.ticks)
        return {"scale": scale, "axis": axis}

    def _ticks(self, knee: float) -> list[float]:
        """Powers of ten, then the multiples that have room."""
        ticks = [0.0]
        decades = range(math.ceil(math.log10(max(self.high, -self.low, knee) / knee)) + 1)
        for tick in (s * m * knee * 10**d for m in (1, 3) for d in decades for s in (1, -1)):
            room = min(abs(self.pixel(tick) - self.pixel(other)) for other in ticks)
            if self.low <= tick <= self.high and room >= TICK_GAP:
                ticks.append(round(tick, 6))
        return sorted(ticks)

    def _warp(self, value: float) -> float:
        return math.copysign(math.log1p(abs(value) / self.knee), value) if self.knee else value

    def _unwarp(self, value: float) -> float:
        return math.copysign(math.expm1(abs(value)) * self.knee, value) if self.knee else value
