"""What every estimator needs from a model: the loss of samples and the gradient of groups."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from torch import Tensor

from llm_triage.curvature.noise import LabelNoise, Probe
from llm_triage.curvature.rows import Accumulator, Rows, take
from llm_triage.data.encoding import Sample
from llm_triage.inference.batches import in_passes, tokens
from llm_triage.inference.hooks import checkpointed, setting
from llm_triage.models.devices import non_finite, wide
from llm_triage.models.placement import PlacedModel
from llm_triage.models.targets import Matrix

PASS_TOKENS = {"cpu": 512, "cuda": 16384}  # packing more than this into a pass is no faster

Group = Sequence[Sample]
Sink = Callable[[Matrix, Group, Tensor], None]
"""Takes ∇(the group's summed NLL), [selected rows, columns], which it may overwrite."""


@dataclass
class Engine(ABC):
    placed: PlacedModel
    batch_tokens: int
    advance: Callable[[float], None] = lambda tokens: None
    """Told of work done, in tokens passed forwards and backwards."""
    sums_passes: bool = False
    """Whether there is room to add up a group's gradient over passes, beside q."""

    @property
    def pass_tokens(self) -> int:
        return pass_tokens(self.batch_tokens, self.placed.device.type)

    @abstractmethod
    def nll(self, samples: Sequence[Sample]) -> list[float]:
        """Each sample's NLL, summed over its scored tokens."""

    @abstractmethod
    def gradients(
        self,
        groups: Sequence[Group],
        rows: Rows,
        sink: Sink,
        probe: Probe | None = None,
        labels: LabelNoise | None = None,
    ) -> None:
        """Give `sink` each group's gradient for each matrix in `rows`, as it appears.

        With `probe`, the gradient is taken at θ + εz. With `labels`, the targets are drawn
        from the model's own prediction. The loss is a sum, not a mean, so that small gradients
        do not underflow in a narrow type: estimators divide afterwards.
        """

    def held(self, samples: Sequence[Sample]) -> int:
        """The tokens whose activations one pass over `samples` holds."""
        return tokens(samples)

    def pieces(self, group: Group) -> list[Group]:
        """The group in passes within the budget. Their gradients add up to the group's."""
        return list(in_passes(group, self.held, self.batch_tokens))

    def whole_gradients(
        self, groups: Sequence[Group], rows: Rows, sink: Sink, labels: LabelNoise | None = None
    ) -> None:
        """As `gradients`, but a group over the budget is summed over its pieces if there is room.

        That spares recomputing, for a sink that must see the whole sum.
        """
        for split, run in groupby(groups, lambda g: self.sums_passes and len(self.pieces(g)) > 1):
            for batch in [[group] for group in run] if split else [list(run)]:
                if split:
                    for matrix, total in self._summed(batch[0], rows, labels):
                        sink(matrix, batch[0], total)
                else:
                    self.gradients(batch, rows, sink, labels=labels)
                if labels is not None:
                    labels = replace(labels, start=labels.start + sum(map(scored_tokens, batch)))

    def _summed(
        self, group: Group, rows: Rows, labels: LabelNoise | None
    ) -> Iterator[tuple[Matrix, Tensor]]:
        totals: dict[Matrix, Tensor] = {}

        def add(matrix: Matrix, piece: Group, gradient: Tensor) -> None:
            if matrix in totals:
                totals[matrix] += gradient
            else:
                totals[matrix] = gradient.to(wide(gradient.dtype))

        self.gradients(self.pieces(group), rows, add, labels=labels)
        while totals:
            yield totals.popitem()

    def check_finite(self, samples: Sequence[Sample], losses: Sequence[float]) -> None:
        for sample, loss in zip(samples, losses, strict=True):
            if not math.isfinite(loss):
                raise non_finite("loss", self.placed.dtype, f"document {sample.document}")

    def recomputing(self, tokens: int) -> AbstractContextManager[None]:
        """Over the budget, use activation checkpointing."""
        # Prefix adapters append to a key-value cache, which a second run would repeat.
        wanted = tokens > self.batch_tokens and not self._has_prefix()
        return checkpointed(self.placed.model, wanted)

    @contextmanager
    def hooked(self, rows: Rows, group: Group, sink: Sink) -> Iterator[None]:
        """Let autograd form these matrices' gradients, and free each once `sink` has seen it."""

        def hand_over(matrix: Matrix, weight: Tensor) -> None:
            gradient, weight.grad = weight.grad, None
            if gradient is not None:
                sink(matrix, group, take(matrix.view(gradient), rows[matrix]))

        with ExitStack() as stack:
            for matrix in rows:
                weight = self.placed.weight(matrix)
                stack.enter_context(setting(weight, "requires_grad", True))
                hook = weight.register_post_accumulate_grad_hook(partial(hand_over, matrix))
                stack.callback(hook.remove)
            yield

    @contextmanager
    def displaced(self, matrices: Sequence[Matrix], probe: Probe | None) -> Iterator[None]:
        """Swap in displaced copies. Adding and subtracting in place would not round back."""
        with ExitStack() as stack:
            for matrix in matrices:
                if probe is not None:
                    weight = self.placed.weight(matrix)
                    moved = matrix.stored(probe.displace(matrix, matrix.view(weight.data)), weight)
                    stack.enter_context(setting(weight, "data", moved))
            yield

    def _has_prefix(self) -> bool:
        return getattr(self.placed.runner, "peft_type", None) == "PREFIX_TUNING"


def pass_tokens(batch_tokens: int, device_type: str) -> int:
    return min(batch_tokens, PASS_TOKENS[device_type])


def times_probe(probe: Probe, scale: float, q: Accumulator) -> Sink:
    """A sink for q += scale · z ⊙ vector."""
    return lambda matrix, _, vector: q.add_product(
        matrix, vector, take(probe.draw(matrix, vector), q.rows[matrix]), scale
    )


def scored_tokens(samples: Sequence[Sample]) -> int:
    return sum(sum(sample.scored) for sample in samples)


def in_groups(samples: Sequence[Sample], size: int) -> list[Group]:
    return [samples[start : start + size] for start in range(0, len(samples), size)]
