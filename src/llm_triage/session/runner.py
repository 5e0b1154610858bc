"""Running a job's models: one on the devices at a time, by the fast path where it agrees."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from llm_triage.core.progress import Advance, logger
from llm_triage.curvature.engine import Engine
from llm_triage.curvature.memory import MOST_PARTS
from llm_triage.curvature.packed import Packed
from llm_triage.curvature.plain import Plain
from llm_triage.curvature.selfcheck import obstacle
from llm_triage.errors import ResourceError
from llm_triage.models.devices import is_out_of_memory
from llm_triage.models.sources import Source
from llm_triage.models.weights import Weights, address, behaviour_settings
from llm_triage.session.session import Session, longest_sequence

T = TypeVar("T")
FEWEST_TOKENS = 64
KEPT_BYTES = 1 << 27  # of small adapters, which every unit would otherwise read again


class Runner:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.batch_tokens = session.plan.batch_tokens
        self.parts = session.plan.parts
        self.sums_passes = session.plan.sums_passes
        self.advance: Advance = lambda tokens: None
        self.plain_because: str | None = None
        """Why the latest model could not take the fast path."""
        self._obstacles: dict[str, str | None] = {}
        self._kept: list[tuple[Source, Weights]] = []
        self._room = KEPT_BYTES

    def run(self, source: Source, work: Callable[[Engine], T]) -> T:
        """`work` on one model. If memory runs out, it starts again with less at a time."""
        while True:
            try:
                with self._engine(source) as engine:
                    return work(engine)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            self.session.placement.clear()
            self._take_less()

    @contextmanager
    def _engine(self, source: Source) -> Iterator[Engine]:
        session, weights = self.session, self._read(source)
        with session.placement.open(weights) as placed:
            fast = session.request.runtime.engine == "fast"
            settings = behaviour_settings(placed.model.config), placed.virtual_tokens
            design = json.dumps(settings, sort_keys=True, default=str)
            if fast and design not in self._obstacles:
                longest = longest_sequence(placed.model, session.protocol)
                self._obstacles[design] = obstacle(placed, session.draws[0].subsets[0], longest)
            self.plain_because = self._obstacles.get(design)
            path = Packed if fast and self.plain_because is None else Plain
            yield path(placed, self.batch_tokens, self.advance, self.sums_passes)

    def _read(self, source: Source) -> Weights:
        for known, weights in self._kept:
            if known is source:
                return weights
        weights = source.read()
        own = sum(t.nbytes for _, t in weights.tensors() if address(t) not in self._shared)
        if own <= self._room:
            self._room -= own
            self._kept.append((source, weights))
        return weights

    @cached_property
    def _shared(self) -> set[tuple[object, ...]]:
        return {address(tensor) for _, tensor in self.session.base.read().tensors()}

    def _take_less(self) -> None:
        self.sums_passes = False
        if self.batch_tokens > FEWEST_TOKENS:
            self.batch_tokens //= 2
        elif self.parts < MOST_PARTS:
            self.parts *= 2
        else:
            raise ResourceError(
                "memory ran out at the smallest pass. Use more GPUs, --dtype bfloat16, or a "
                "smaller --max-length: finished work is kept"
            )
        logger.info(
            f"Out of memory. Trying {self.batch_tokens} tokens a pass, in {self.parts} part(s)."
        )
