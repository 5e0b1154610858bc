"""Several workers under torchrun. They take whole units or checkpoints, and exchange records."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

from llm_triage.core.records import Record

R = TypeVar("R", bound=Record)
SLOWEST_WORKER = timedelta(days=2)
_SHARING: ContextVar[Workers | None] = ContextVar("workers", default=None)


class Workers:
    """The processes of a run. Without torchrun, or unless `together`, there is one."""

    def __init__(self, together: bool) -> None:
        launched = together and "RANK" in os.environ
        self.count = int(os.getenv("WORLD_SIZE", "1")) if launched else 1
        self.rank = int(os.environ["RANK"]) if self.count > 1 else 0
        self._group: Any = None
        if self.count > 1:
            from torch import distributed

            if not distributed.is_initialized():
                distributed.init_process_group("gloo", timeout=SLOWEST_WORKER)
            # A few kilobytes a unit cross the wire, so gloo serves on GPUs too.
            self._group = distributed.new_group(backend="gloo", timeout=SLOWEST_WORKER)

    @classmethod
    def current(cls) -> Workers:
        """Those of the `sharing` block, else this process alone."""
        return _SHARING.get() or cls(together=False)

    @contextmanager
    def sharing(self) -> Iterator[Workers]:
        """In this block every worker makes the same calls, and they share the work of each."""
        token = _SHARING.set(self)
        try:
            yield self
        finally:
            _SHARING.reset(token)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        """Until every worker has come this far."""
        self.exchange(None)

    def from_first(self, record: R | None, kind: type[R]) -> R | None:
        """The first worker's record, for all."""
        if self.count == 1:
            return record
        sent = self.exchange(record.model_dump(mode="json") if record and self.leads else None)[0]
        return record if self.leads else sent and kind.model_validate(sent)

    def part_of(self, names: list[str]) -> list[str]:
        """This worker's stretch. The first worker has the first."""
        size = -(-len(names) // self.count)
        return names[self.rank * size :][:size]

    def gather(self, records: dict[str, R], kind: type[R]) -> dict[str, R]:
        """Every worker's records, in the order of the workers."""
        if self.count == 1:
            return records
        told = self.exchange({name: one.model_dump(mode="json") for name, one in records.items()})
        return {name: kind.model_validate(one) for some in told for name, one in some.items()}

    def exchange(self, value: object) -> list[Any]:
        """Every worker's value, by rank. As JSON: torch's object collectives would unpickle."""
        if self.count == 1:
            return [value]
        import torch
        from torch import distributed

        text = json.dumps(value, default=lambda number: number.item()).encode()  # NumPy's
        size = torch.tensor(len(text))
        distributed.all_reduce(size, distributed.ReduceOp.MAX, group=self._group)
        mine = torch.frombuffer(bytearray(text.ljust(int(size))), dtype=torch.uint8)
        theirs = [torch.empty_like(mine) for _ in range(self.count)]
        distributed.all_gather(theirs, mine, group=self._group)
        return [json.loads(part.numpy().tobytes()) for part in theirs]
