"""Several workers under torchrun. They take whole units or checkpoints, and exchange records."""

from __future__ import annotations

import json
import os
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

SLOWEST_WORKER = timedelta(days=2)


class Workers:
    """The processes of a run. Without torchrun, or unless `together`, there is one."""

    def __init__(self, together: bool) -> None:
        launched = together and "RANK" in os.environ
        self.count = int(os.getenv("WORLD_SIZE", "1")) if launched else 1
        self.rank = int(os.environ["RANK"]) if self.count > 1 else 0
        self._group: Any = None
        if self.count > 1:
            if not distributed.is_initialized():
                distributed.init_process_group("gloo", timeout=SLOWEST_WORKER)
            # A few kilobytes a unit cross the wire, so gloo serves on GPUs too.
            self._group = distributed.new_group(backend="gloo", timeout=SLOWEST_WORKER)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def exchange(self, value: object) -> list[Any]:
        """Every worker's value, by rank. As JSON: torch's object collectives would unpickle."""
        if self.count == 1:
            return [value]
        text = json.dumps(value, default=lambda number: number.item()).encode()  # NumPy's
        size = torch.tensor(len(text))
        distributed.all_reduce(size, distributed.ReduceOp.MAX, group=self._group)
        mine = torch.frombuffer(bytearray(text.ljust(int(size))), dtype=torch.uint8)
        theirs = [torch.empty_like(mine) for _ in range(self.count)]
        distributed.all_gather(theirs, mine, group=self._group)
        return [json.loads(part.numpy().tobytes()) for part in theirs]
