"""The arithmetic and the bytes moved by passes over a model, and their time at assumed rates."""

from __future__ import annotations

from dataclasses import dataclass

from llm_triage.curvature.engine import pass_tokens
from llm_triage.curvature.memory import MemoryEstimate, Plan, Workload
from llm_triage.models.devices import wide

ASSUMED_FLOPS = {"cuda": {2: 4e14, 4: 4.5e13, 8: 4.5e13}, "cpu": {2: 2e11, 4: 2e11, 8: 1e11}}
"""By the bytes of the type. The GPU's are about two fifths and two thirds of an H100's peaks."""
ASSUMED_BANDWIDTH = {"cuda": 2.5e12, "cpu": 2e10}
FORWARD, BACKWARD = 5.5, 15  # bytes moved for each byte of activations that is kept, by traces


@dataclass(frozen=True)
class Traffic:
    flops: float
    bytes: float

    def seconds(self, memory: MemoryEstimate) -> float:
        """As if the two never overlapped."""
        rate = ASSUMED_FLOPS[memory.device_type][memory.dtype.itemsize]
        return self.flops / rate + self.bytes / ASSUMED_BANDWIDTH[memory.device_type]


def forwards(memory: MemoryEstimate, plan: Plan, tokens: float) -> Traffic:
    sizes, width = memory.sizes, memory.dtype.itemsize
    passes = tokens / pass_tokens(plan.batch_tokens, memory.device_type)
    a_token = FORWARD * sizes.blocks * sizes.kept(width) + sizes.vocabulary * (12 + 2 * width)
    flops = 2 * tokens * (sizes.active + sizes.vocabulary * sizes.hidden)
    return Traffic(flops, tokens * a_token + passes * width * (sizes.in_blocks + sizes.outside))


def gradients(memory: MemoryEstimate, plan: Plan, work: Workload, tokens: float) -> Traffic:
    """`tokens` go forwards and backwards, in groups as large as the workload's largest."""
    sizes, width, group = memory.sizes, memory.dtype.itemsize, work.group_tokens[1]
    forward, measured = forwards(memory, plan, tokens), 1 / (memory.sketch * plan.parts)
    recomputes = work.squares and group > plan.batch_tokens and not plan.sums_passes
    pieces = tokens / (group if recomputes else min(group, plan.batch_tokens))
    attention = 7 * sizes.blocks * sizes.query * work.sample_tokens
    flops = (2 + recomputes) * forward.flops + tokens * (2 * sizes.active * measured + attention)
    # Each entry's gradient is written and read, and its q is read and written.
    an_entry = measured * (3 * width + 2 * wide(memory.dtype).itemsize) + width
    an_entry += 0 if work.squares else 10 * width  # its probe, and its displaced weight, twice
    a_token = BACKWARD * sizes.blocks * sizes.kept(width) + sizes.vocabulary * (12 + 2 * width)
    moved = (1 + recomputes) * forward.bytes + tokens * a_token
    return Traffic(flops, moved + pieces * memory.target_size * an_entry)
