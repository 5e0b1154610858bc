"""Running a run's models: one on the devices at a time, by the fast path where it agrees."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import torch

from llm_triage.core.progress import Advance, logger, progress
from llm_triage.core.settings import Protocol, Runtime
from llm_triage.curvature.engine import Engine
from llm_triage.curvature.memory import MOST_PARTS, MemoryEstimate, Plan, plans
from llm_triage.curvature.packed import Packed
from llm_triage.curvature.plain import Plain
from llm_triage.curvature.selfcheck import obstacle
from llm_triage.data.encoding import Sample
from llm_triage.errors import ResourceError
from llm_triage.inference.hooks import setting
from llm_triage.models.devices import free_memory, is_out_of_memory
from llm_triage.models.placement import PlacedModel, Placement
from llm_triage.models.sources import Source
from llm_triage.models.weights import Weights, address, behaviour_settings
from llm_triage.session.planning import longest_sequence

T = TypeVar("T")
FEWEST_TOKENS = 64
KEPT_SHARE = 0.5  # of the host's spare memory, for models that every unit would read again
SMALL_BYTES = 1 << 27  # are kept in any case
SMALLER = 0.8  # than a plan that ran out of memory


@dataclass
class Runner:
    placement: Placement
    plan: Plan
    protocol: Protocol
    runtime: Runtime
    base: Source
    trial_samples: list[Sample]
    """The fast path is checked on these."""
    memory: MemoryEstimate
    devices: list[torch.device]
    """All that may be used, if the plan's prove too few."""
    advance: Advance = lambda tokens: None
    plain_because: str | None = None
    """Why the latest model could not take the fast path."""

    def __post_init__(self) -> None:
        self._follow(self.plan)
        self._obstacles: dict[str, str | None] = {}
        self._kept: list[tuple[Source, Weights]] = []
        self._latest: list[tuple[Source, Weights]] = []
        self._room = self._spare_on_host()

    def place(self, source: Source, work: Callable[[PlacedModel], T]) -> T:
        """`work` on one model. If memory runs out, it starts again with less at a time."""
        while True:
            try:
                with self.placement.open(self.read(source)) as placed:
                    return work(placed)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            self.placement.clear()
            self._take_less()

    def run(self, source: Source, work: Callable[[Engine], T]) -> T:
        return self.place(source, lambda placed: work(self._engine(placed)))

    @contextmanager
    def showing(self, label: str, total: float) -> Iterator[None]:
        """A progress bar that the models' passes advance."""
        with progress(label, total) as advance, setting(self, "advance", advance):
            yield

    def _engine(self, placed: PlacedModel) -> Engine:
        fast = self.runtime.engine == "fast"
        settings = behaviour_settings(placed.model.config), placed.virtual_tokens
        design = json.dumps(settings, sort_keys=True, default=str)
        if fast and design not in self._obstacles:
            longest = longest_sequence(placed.model, self.protocol)
            self._obstacles[design] = obstacle(placed, self.trial_samples, longest)
        self.plain_because = self._obstacles.get(design)
        path = Packed if fast and self.plain_because is None else Plain
        return path(placed, self.batch_tokens, self.advance, self.sums_passes)

    def read(self, source: Source) -> Weights:
        """The latest is always kept, as the placement holds its tensors in any case."""
        for known, weights in (*self._latest, *self._kept):
            if known is source:
                return weights
        weights = source.read()
        self._latest = [(source, weights)]
        own = sum(t.nbytes for _, t in weights.tensors() if address(t) not in self._shared)
        if own <= min(self._room, self._spare_on_host()):
            self._room -= own
            self._kept.append((source, weights))
            self.placement.lasting |= {address(tensor) for _, tensor in weights.tensors()}
        return weights

    def _spare_on_host(self) -> float:
        in_use = self.plan.bytes if self.devices[0].type == "cpu" else self.memory.held_level
        return max(SMALL_BYTES, KEPT_SHARE * (free_memory(torch.device("cpu")) - in_use))

    @cached_property
    def _shared(self) -> set[tuple[object, ...]]:
        return {address(tensor) for _, tensor in self.base.read().tensors()}

    def _follow(self, plan: Plan) -> None:
        self.plan, self.placement.devices = plan, self.devices[: plan.devices]
        self.batch_tokens, self.parts = plan.batch_tokens, plan.parts
        self.sums_passes = plan.sums_passes

    def _take_less(self) -> None:
        """First the idle models go. Then the quickest plan that is clearly smaller is taken."""
        if self.placement.spare > 0:
            self.placement.spare = 0
            return
        if self.devices[0].type == "cpu":
            self._kept, self._room, self.placement.lasting = [], 0, set()
        every = plans(self.memory, len(self.devices), self.runtime.batch_tokens)
        if smaller := next((one for one in every if one.bytes <= SMALLER * self.plan.bytes), None):
            self._follow(smaller)
        elif self.batch_tokens > FEWEST_TOKENS:
            self.batch_tokens, self.sums_passes = self.batch_tokens // 2, False
        elif self.parts < MOST_PARTS or self.placement.devices != self.devices:
            self.parts, self.placement.devices = min(MOST_PARTS, 2 * self.parts), self.devices
            self.batch_tokens = self.plan.batch_tokens
        else:
            raise ResourceError(
                "memory ran out at the smallest pass. Use more GPUs, --dtype bfloat16, or a "
                "smaller --max-length: finished work is kept"
            )
        logger.info(
            f"Out of memory. Trying {self.batch_tokens} tokens a pass, in {self.parts} part(s), "
            f"on {len(self.placement.devices)} device(s)."
        )
