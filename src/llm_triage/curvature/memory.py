"""Fitting an audit into memory, from the model's shapes alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from transformers import PreTrainedModel

from llm_triage.core.settings import GAUSS_NEWTON
from llm_triage.curvature.activations import Sizes
from llm_triage.curvature.engine import pass_tokens
from llm_triage.curvature.packed import LOGITS_AT_ONCE
from llm_triage.errors import InputError
from llm_triage.models.devices import wide
from llm_triage.models.targets import Matrix

USABLE = 0.9  # of free memory: the rest is for the allocator's gaps
# For --batch-tokens. On a CPU, larger passes take more memory and are no faster.
BUDGETS = {"cpu": (1024, 512, 256), "cuda": (16384, 8192, 4096, 2048, 1024, 512, 256)}
MOST_PARTS = 64
MARGIN = 1.03  # for what the sum below leaves out


@dataclass(frozen=True)
class Workload:
    """What one estimator passes through a model. On the plain path, tokens include padding."""

    estimator: str
    """cofi, or one of CHess."""
    sample_tokens: int
    """In the longest sample."""
    group_tokens: tuple[int, int]
    """In the smallest group, and in the largest."""
    total_tokens: int
    """In the largest subset."""
    padding: float = 1
    """The most places a token takes in attention's rows."""

    @property
    def squares(self) -> bool:
        """It needs a group's whole gradient at once."""
        return self.estimator in ("cofi", *GAUSS_NEWTON)


@dataclass(frozen=True)
class MemoryEstimate:
    """The memory that an audit needs. `tests/tracing.py` holds it against the real engine."""

    model: PreTrainedModel
    matrices: list[Matrix]
    dtype: torch.dtype
    device_type: str
    workloads: tuple[Workload, ...]
    sketch: int = 1
    plain: bool = False
    eager: bool = False
    """Attention makes its whole matrix of scores."""
    merged: bool = False
    """An adapter is merged into a copy of the target set."""

    @cached_property
    def target_size(self) -> int:
        return sum(matrix.size for matrix in self.matrices)

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes.of(self.model)

    @property
    def sample_tokens(self) -> int:
        return max(work.sample_tokens for work in self.workloads)

    @property
    def held_level(self) -> int:
        """The base's q in float16, which waits on the host."""
        return 2 * self.target_size // self.sketch

    def bytes(self, devices: int, parts: int, batch_tokens: int, sums_passes: bool) -> int:
        """The peak on the fullest device."""
        sizes, width = self.sizes, self.dtype.itemsize
        blocks = -(-sizes.blocks // devices)
        share = blocks / sizes.blocks
        weights = width * (
            sizes.outside + share * (sizes.in_blocks + self.merged * self.target_size)
        )
        q = share * self.target_size * wide(self.dtype).itemsize / (self.sketch * parts)
        peaks = [10 * self._largest / self.sketch]  # one matrix's levels, once a pass is over
        for work in self.workloads:
            summed = sums_passes and work.squares and work.group_tokens[1] > batch_tokens
            peak = self._passing(work, blocks, batch_tokens, summed)
            peaks.append(peak + summed * q + width * share * self._copied(work))
        on_host = self.held_level if self.device_type == "cpu" else 0
        return int(MARGIN * (weights + q + max(peaks) + on_host))

    @cached_property
    def _largest(self) -> int:
        return max(matrix.size for matrix in self.matrices)

    @cached_property
    def _stacked(self) -> int:
        return sum(m.size for m in self.matrices if not m.name.endswith(".weight"))

    def _copied(self, work: Workload) -> int:
        """Entries of displaced weights, or of first derivatives, their probe and its product."""
        if work.estimator == "finite-difference":
            return self.target_size if self.plain else self._stacked
        return 3 * self.target_size * (work.estimator == "exact")

    def _passing(self, work: Workload, blocks: int, batch_tokens: int, summed: bool) -> float:
        """Activations, and the most that exists beside them: the logits, or a block's gradients."""
        sizes, width, (smallest, group) = self.sizes, self.dtype.itemsize, work.group_tokens
        exact, packed = work.estimator == "exact", pass_tokens(batch_tokens, self.device_type)
        held = recomputed = 0
        if exact:
            held = max(work.sample_tokens, min(group, packed, batch_tokens // 4))
        elif summed or not work.squares or smallest <= batch_tokens:
            held = min(group, batch_tokens)
            if work.squares and not (self.plain or self._stacked):
                held = max(held, min(packed, work.total_tokens))
        if not exact:
            whole = work.squares and (not summed or self.sketch > 1)  # a sketch's pilot is whole
            longest = group if whole else work.sample_tokens
            recomputed = longest * (longest > batch_tokens)

        kept = sizes.kept(width, work.padding)
        summing = wide(self.dtype).itemsize
        scores = summing * sizes.heads * work.sample_tokens
        if exact:  # the backward pass is in the graph too, and its attention is in float32
            kept = 3.25 * kept + 6.35 * scores + 15.5 * summing * sizes.query  # fitted to traces
        elif self.eager:
            kept += scores * (1 + (width < 4) / 2)
        else:
            scores = 0
        matrix = self._largest * width * (0 if exact else 2 if work.squares else 3)
        passing = width * sizes.feed_forward / 2 + 8 * sizes.hidden + 2 * scores

        def beside(tokens: int, again: float) -> float:
            logits = tokens * sizes.vocabulary
            if exact:
                logits *= 25 * summing // 4 + width
            elif self.plain:
                logits *= 12
            else:
                logits = min(logits, LOGITS_AT_ONCE[self.device_type]) * (4 + width)
            return max(logits + 8 * tokens * sizes.hidden, matrix + tokens * (passing + again))

        return max(
            held * blocks * kept + beside(held, 0),
            recomputed * blocks * sizes.hidden * width + beside(recomputed, kept),
        )


@dataclass(frozen=True)
class Plan:
    devices: int
    parts: int
    """The target set is measured in this many parts, one after another."""
    batch_tokens: int
    sums_passes: bool
    """A group over `batch_tokens` is summed over passes, and not recomputed."""
    bytes: int
    """On the fullest device."""


def plans(estimate: MemoryEstimate, devices: int, batch_tokens: int | None) -> Iterator[Plan]:
    """The quickest first: one device, then one part, then nothing recomputed."""
    layouts = [(1, 1), *((devices, parts) for parts in range(1, MOST_PARTS + 1))]
    budgets = [batch_tokens] if batch_tokens else BUDGETS[estimate.device_type]
    # Under a whole sample, summing would save no recomputing.
    summing = [n for n in budgets if n >= estimate.sample_tokens or batch_tokens]
    ways = [*((n, True) for n in summing), *((n, False) for n in budgets)]
    for count, parts in layouts:
        for tokens, sums in ways:
            yield Plan(count, parts, tokens, sums, estimate.bytes(count, parts, tokens, sums))


def plan(estimate: MemoryEstimate, free: int, devices: int, batch_tokens: int | None) -> Plan:
    """The quickest that fits."""
    for one in plans(estimate, devices, batch_tokens):
        if (needed := one.bytes) <= USABLE * free:
            return one
    raise InputError(
        f"this audit needs {needed / USABLE / 1e9:.3g} GB on each of {devices} device(s), and "
        f"{free / 1e9:.3g} GB are free. Use more GPUs, --dtype bfloat16, or a smaller "
        "--max-length or --batch-tokens",
        reason="too-large",
    )
