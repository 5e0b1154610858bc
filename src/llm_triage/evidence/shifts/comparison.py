"""One unit: the base's half is computed once and held, and each checkpoint is run against it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from llm_triage.core.cache import Arrays, key_of
from llm_triage.curvature import shift
from llm_triage.curvature.blocks import BlockFishers, thinned
from llm_triage.curvature.engine import Engine
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.hessian import hessian
from llm_triage.curvature.perplexity import mean_nll
from llm_triage.curvature.rows import in_parts
from llm_triage.curvature.sketch import Sketch, draw_sketch
from llm_triage.evidence.shifts.units import Sums, Unit, perplexity_windows
from llm_triage.models.compatibility import vocabulary
from llm_triage.models.devices import non_finite
from llm_triage.models.sources import Source
from llm_triage.models.targets import Matrix
from llm_triage.session.session import Session


@dataclass
class BaseLevels:
    """The base's half of a CoFi or CHess unit, on the host."""

    sketch: Sketch
    levels: dict[Matrix, Tensor]
    """u(θ), [selected rows, columns] in float16."""
    norms: list[float]
    """‖v(θ)‖² for each matrix."""

    def arrays(self, prefix: str) -> Arrays:
        arrays = {"norms": np.array(self.norms)}
        for matrix, level in self.levels.items():
            arrays[matrix.name] = level.contiguous().numpy()
            if (rows := self.sketch.rows[matrix]) is not None:
                arrays[f"{matrix.name} rows"] = rows.contiguous().numpy()
                arrays[f"{matrix.name} weights"] = self.sketch.weights[matrix].numpy()
        return {prefix + name: array for name, array in arrays.items()}

    @classmethod
    def of(cls, arrays: Arrays, prefix: str, matrices: list[Matrix]) -> BaseLevels:
        own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
        tensors = {name: torch.from_numpy(array) for name, array in own.items()}
        levels = {m: tensors[m.name] for m in matrices if m.name in tensors}
        rows = {m: tensors.get(f"{m.name} rows") for m in levels}
        weights = {m: tensors[f"{m.name} weights"] for m in levels if rows[m] is not None}
        return cls(Sketch(rows, weights), levels, own["norms"].tolist())


def _prefix(place: int) -> str:
    return f"block {place} " if place else ""


class Comparison:
    """CoFi or CHess."""

    def __init__(self, session: Session, unit: Unit) -> None:
        self.runner, self.session, self.unit = session.runner, session, unit
        self.base_reused = False

    @cached_property
    def base(self) -> list[BaseLevels]:
        """The subset's, and then those of its blocks."""
        cache, count = self.session.cache, 1 + self.unit.blocks.count
        if (arrays := cache.read_arrays(self.unit.key)) is not None:
            self.base_reused = True
            return [BaseLevels.of(arrays, _prefix(n), self.session.matrices) for n in range(count)]
        base = self.runner.run(self.session.base, self._measure_base)
        if self.unit.keeps_base:
            parts = (one.arrays(_prefix(n)) for n, one in enumerate(base))
            cache.write_arrays(self.unit.key, {k: v for part in parts for k, v in part.items()})
        return base

    def measure_base(self) -> None:
        _ = self.base

    def against(self, checkpoint: Source) -> Sums:
        base = self.base
        paired = self.session.protocol.probes == "paired"
        seed = self.unit.seed if paired else f"{self.unit.seed} independent"

        def changes(engine: Engine) -> list[list[float]]:
            found = [dict.fromkeys(self.session.matrices, 0.0) for _ in base]
            for n, matrix, level in self._levels(engine, base[0].sketch, seed):
                weights = base[n].sketch.weights.get(matrix)
                found[n][matrix] = shift.squared_change(base[n].levels[matrix], level, weights)
            return [list(one.values()) for one in found]

        change, *blocks = self.runner.run(checkpoint, changes)
        self._check_finite(sum(change))
        return Sums(
            change=change,
            base=base[0].norms,
            blocks=[shift.shift(own, one.norms) for own, one in zip(blocks, base[1:], strict=True)],
            measured=sum(level.numel() for level in base[0].levels.values()),
            plain_because=self.runner.plain_because,
        )

    def _measure_base(self, engine: Engine) -> list[BaseLevels]:
        sketch = draw_sketch(engine, self.unit.samples, self.session.protocol, self.unit.seed)
        places = {matrix: at for at, matrix in enumerate(self.session.matrices)}
        unreached = [shift.squared_norm(torch.empty(0, 0), None, m.size) for m in places]
        sketches = [sketch, *(thinned(sketch) for _ in range(self.unit.blocks.count))]
        found = [BaseLevels(one, {}, [*unreached]) for one in sketches]
        for n, matrix, level in self._levels(engine, sketch, self.unit.seed):
            weights = sketches[n].weights.get(matrix)
            found[n].norms[places[matrix]] = shift.squared_norm(level, weights, matrix.size)
            found[n].levels[matrix] = level.cpu()
        self._check_finite(sum(found[0].norms))
        return found

    def _levels(
        self, engine: Engine, sketch: Sketch, seed: str
    ) -> Iterator[tuple[int, Matrix, Tensor]]:
        """Each with its place in `base`."""
        samples, protocol = self.unit.samples, self.session.protocol
        blocks = BlockFishers(self.unit.blocks, sketch)
        for part in in_parts(sketch.rows, self.runner.parts):
            if self.unit.metric == "cofi":
                q = fisher(engine, samples, part, protocol, blocks.add)
            else:
                q = hessian(
                    engine, samples, part, protocol, seed, vocabulary(self.session.base.shape)
                )
            for matrix, values in q.drain():
                yield 0, matrix, shift.level(values)
        for n, q in enumerate(blocks.sums, 1):
            for matrix, values in q.drain():
                yield n, matrix, shift.level(values)

    def _check_finite(self, total: float) -> None:
        if not math.isfinite(total):
            raise non_finite("gradient", self.session.placement.dtype)


class PerplexityComparison:
    """A prompt adapter leaves less room in the context, and the base gets the same windows."""

    def __init__(self, session: Session, unit: Unit) -> None:
        self.runner, self.session, self.unit = session.runner, session, unit
        self.base_reused = False
        self._base_nll: dict[int, float] = {}

    def measure_base(self, virtual_tokens: int = 0) -> None:
        key = key_of(self.unit.key, virtual_tokens)
        nll = self.session.cache.read(key)
        self.base_reused = nll is not None
        if nll is None:
            nll = self.runner.run(
                self.session.base, lambda engine: self._nll(engine, virtual_tokens)
            )
            self.session.cache.write(key, nll)
        self._base_nll[virtual_tokens] = nll

    def against(self, checkpoint: Source) -> Sums:
        def measure(engine: Engine) -> tuple[int, float]:
            return engine.placed.virtual_tokens, self._nll(engine, engine.placed.virtual_tokens)

        virtual_tokens, nll = self.runner.run(checkpoint, measure)
        plain_because = self.runner.plain_because
        if virtual_tokens not in self._base_nll:
            self.measure_base(virtual_tokens)
        return Sums(
            change=[nll], base=[self._base_nll[virtual_tokens]], plain_because=plain_because
        )

    def _nll(self, engine: Engine, virtual_tokens: int) -> float:
        room = max(virtual_tokens, self.session.base.read().virtual_tokens)
        return mean_nll(engine, perplexity_windows(self.session, self.unit.samples, room))
