"""CoFi: the diagonal empirical Fisher."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torch import Tensor

from llm_triage.core.settings import Protocol
from llm_triage.curvature.engine import Engine, Group, in_groups, scored_tokens
from llm_triage.curvature.rows import Accumulator, Rows, beside_weights
from llm_triage.data.encoding import Sample
from llm_triage.models.targets import Matrix


def fisher(
    engine: Engine,
    samples: Sequence[Sample],
    rows: Rows,
    protocol: Protocol,
    also: Callable[[int, Matrix, Tensor, float], None] | None = None,
) -> Accumulator:
    """batch:    q = mean over groups of (∇ mean NLL of the group's scored tokens)²
    sequence: q = mean over samples of (∇ summed NLL of the sample)², the paper's Eq. 1

    `also` sees each group's number, and its gradient with the factor of its square.
    """
    groups = fisher_groups(samples, protocol)
    numbers = {id(group): number for number, group in enumerate(groups)}
    q = Accumulator(beside_weights(rows, engine.placed))

    def square(matrix: Matrix, group: Group, gradient: Tensor) -> None:
        scale = loss_scale(group, protocol) ** 2
        q.add_product(matrix, gradient, gradient, scale / len(groups))
        if also:
            also(numbers[id(group)], matrix, gradient, scale)

    engine.whole_gradients(groups, q.rows, square)
    return q


def fisher_groups(samples: Sequence[Sample], protocol: Protocol) -> list[Group]:
    return in_groups(samples, protocol.group_size if protocol.fisher == "batch" else 1)


def loss_scale(group: Group, protocol: Protocol) -> float:
    """What turns the group's summed NLL into the loss whose gradient is squared."""
    return 1 / scored_tokens(group) if protocol.fisher == "batch" else 1.0
