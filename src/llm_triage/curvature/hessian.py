"""CHess: the diagonal of the Hessian of a group's mean NLL."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from llm_triage.core.settings import GAUSS_NEWTON, Protocol
from llm_triage.curvature.engine import Engine, Group, in_groups, scored_tokens, times_probe
from llm_triage.curvature.noise import LabelNoise, LogitProbe, Probe
from llm_triage.curvature.plain import Plain
from llm_triage.curvature.rows import Accumulator, Rows, beside_weights
from llm_triage.data.encoding import Sample
from llm_triage.models.targets import Matrix

LENGTH = 512
GROUP_SIZE = 8
EPSILON = 1e-3


def estimator_of(protocol: Protocol, dtype: torch.dtype) -> str:
    """In 16 bits, rounding swamps a finite difference. Who sets its probes still means it."""
    if protocol.hessian != "auto":
        return protocol.hessian
    usual = Protocol()
    has_probes = (protocol.probes, protocol.probe_count) != (usual.probes, usual.probe_count)
    return "gauss-newton-probe" if dtype.itemsize == 2 and not has_probes else "finite-difference"


def hessian_groups(samples: Sequence[Sample]) -> list[Group]:
    cut = [sample.cut(LENGTH) for sample in samples]
    return in_groups([sample for sample in cut if any(sample.scored)], GROUP_SIZE)


def hessian(
    engine: Engine,
    samples: Sequence[Sample],
    rows: Rows,
    protocol: Protocol,
    seed: str,
    vocabulary: int,
) -> Accumulator:
    """q = mean over groups and K Rademacher probes z of z ⊙ Hz, whose expectation is diag H.

    finite-difference: Hz ≈ (∇L(θ + εz) − ∇L(θ − εz)) / 2ε, the paper's Eq. 3
    exact:             Hz = ∇⟨∇L, z⟩
    """
    groups, q = hessian_groups(samples), Accumulator(beside_weights(rows, engine.placed))
    if (estimator := estimator_of(protocol, engine.placed.dtype)) in GAUSS_NEWTON:
        noise = LabelNoise if estimator == "gauss-newton" else LogitProbe
        return _gauss_newton(engine, groups, q, noise(seed, vocabulary))
    for number, group in enumerate(groups):
        seeds = [f"{seed} {number} {k}" for k in range(protocol.probe_count)]
        scale = 1 / (scored_tokens(group) * len(groups) * len(seeds))
        if estimator == "exact":
            plain = Plain(engine.placed, engine.batch_tokens, engine.advance)
            plain.add_hessian_products(group, [Probe(s) for s in seeds], scale, q)
            continue
        for z in (Probe(s, step) for s in seeds for step in (EPSILON, -EPSILON)):
            # q is linear in the gradient, so a large group's pieces need no sum of their own.
            sink = times_probe(z, scale / (2 * z.step), q)
            engine.gradients(engine.pieces(group), q.rows, sink, probe=z)
    return q


def _gauss_newton(
    engine: Engine, groups: list[Group], q: Accumulator, labels: LabelNoise
) -> Accumulator:
    """q = mean over groups of (∇ summed NLL of labels y ~ p)² / scored tokens.

    A probe on the logits has the same expectation: the diagonal of the Gauss-Newton matrix.
    """

    def square(matrix: Matrix, group: Group, gradient: Tensor) -> None:
        q.add_product(matrix, gradient, gradient, 1 / (scored_tokens(group) * len(groups)))

    engine.whole_gradients(groups, q.rows, square, labels=labels)
    return q
