"""Noise where the facts are held, and then overwriting.

A small update leaves the old solution near, and any tuning finds it again. This destroys the old
solution first. For each matrix W [out, in], a Fisher is approximated by a Kronecker product G ⊗ A,
once for the forget facts (f) and once for the retain text (r). Generalised eigenvectors make both
diagonal at once:

    A_f·p = λ·A_r·p,    G_f·q = μ·G_r·q,    pᵀ·A_r·p = qᵀ·G_r·q = 1,    W = Σ c_ij·q_i·p_jᵀ + rest

A change δ in c_ij costs the retain text about δ²/2 nats a token, and the facts μ_i·λ_j times that.
Over all matrices, the c_ij with the highest such ratios are replaced by noise of their own size,
until Σ c_ij²/2 reaches `damage`. Facts of the same sort go too, and the retain text must bring
them back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.linalg import solve_triangular
from torch.nn.functional import cross_entropy

from llm_triage.core.progress import Advance, progress
from llm_triage.errors import NumericalError
from llm_triage.inference.batches import IGNORED, Batch
from llm_triage.inference.hooks import checkpointed
from llm_triage.models.targets import Matrix, find_targets
from llm_triage.training.adapters import lora_matrices
from llm_triage.training.batches import Feed
from llm_triage.training.learner import Learner, labels_of, widen
from llm_triage.training.methods.base import Setup
from llm_triage.training.methods.overwrite import Overwrite

DIRECTIONS = 256
DAMPING = 0.1  # of the mean eigenvalue, for what the retain text happens not to use
FORGET_BATCHES, RETAIN_TOKENS, BATCH_TOKENS = 16, 8192, 1024
ENTRIES_AT_ONCE = 1_000_000_000  # of one Fisher's factors: 4 GB
LARGEST_ON_CPU = 2048  # a GPU is slower at decomposing a smaller matrix
SURE = 0.9

Factors = tuple[Tensor, Tensor]
"""G [out, out] and A [in, in]."""


def kronecker_factors(
    learner: Learner,
    matrices: Sequence[Matrix],
    batches: Sequence[Batch],
    sampled: bool,
    advance: Advance,
) -> list[Factors]:
    """Over the inputs x and the output gradients g of all positions, for N scored tokens:

        A = Σ ‖g‖²·x·xᵀ / N,    G = Σ ‖x‖²·g·gᵀ / Σ ‖x‖²·‖g‖²

    With `sampled`, the labels are drawn from the model's own predictions.
    """
    sums: list[list[Tensor]] = []

    def add(own: list[Tensor], inputs: Tensor, gradient: Tensor) -> None:
        g, x = (widen(rows).flatten(0, -2) for rows in (gradient, inputs))
        for total, rows, other in zip(own, (g, x), (x, g), strict=True):
            rows = rows * other.norm(dim=1, keepdim=True)
            total.addmm_(rows.T, rows)

    def watch(own: list[Tensor], _: object, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        output.register_hook(partial(add, own, inputs[0].detach()))

    weights = [learner.model.get_parameter(matrix.name) for matrix in matrices]
    with ExitStack() as stack:
        for matrix, weight in zip(matrices, weights, strict=True):
            sums.append([widen(weight.new_zeros(n, n)) for n in (matrix.rows, matrix.columns)])
            layer = learner.model.get_submodule(matrix.module)
            stack.enter_context(layer.register_forward_hook(partial(watch, sums[-1])))
        for batch in batches:
            logits = learner.logits(batch)
            labels = labels_of(batch, logits)
            if not logits.isfinite().all():
                raise NumericalError("the model's logits are not finite. Use --dtype float32")
            if sampled:
                drawn = logits.detach().softmax(-1).multinomial(1)[:, 0]
                labels = drawn.where(labels != IGNORED, IGNORED)
            loss = cross_entropy(logits, labels, reduction="sum")
            torch.autograd.grad(loss, weights, allow_unused=True)
            advance(1)
    if not all(factor.isfinite().all() for own in sums for factor in own):
        raise NumericalError("the Fisher is not finite. Use --dtype float32")
    tokens = sum(batch.tokens for batch in batches)
    return [(g.div_(g.trace().clamp(min=1e-30)), a.div_(tokens)) for g, a in sums]


def eigenvectors(forget: Tensor, retain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The k largest λ [k] of F·p = λ·R·p, with P and R·P [n, k], by subspace iteration."""
    if len(forget) <= LARGEST_ON_CPU:
        forget, retain = forget.cpu(), retain.cpu()
    retain = retain.clone()
    retain.diagonal().add_(DAMPING * retain.diagonal().mean())
    root = torch.linalg.cholesky(retain)
    whitened = torch.randn_like(forget[:, :DIRECTIONS])
    for _ in range(2):
        product = forget @ solve_triangular(root.T, whitened, upper=True)
        whitened = torch.linalg.qr(solve_triangular(root, product, upper=False)).Q
    vectors = solve_triangular(root.T, whitened, upper=True)
    # In float32, it can fail to converge where many eigenvalues are 0.
    found = torch.linalg.eigh((vectors.T @ forget @ vectors).double())
    values, rotation = (part.to(vectors) for part in found)
    return values.clamp(min=0).cpu(), (vectors @ rotation).cpu(), (root @ whitened @ rotation).cpu()


@dataclass(frozen=True)
class Coordinates:
    """Of one matrix, on the CPU: W = Q·C·Pᵀ + rest. `ratios` and `values` (C) are [k, k]."""

    ratios: Tensor
    values: Tensor
    outputs: Tensor
    inputs: Tensor

    @classmethod
    def of(cls, weight: Tensor, forget: Factors, retain: Factors) -> Coordinates:
        (mu, q, dual_q), (lam, p, dual_p) = map(eigenvectors, forget, retain)
        return cls(mu[:, None] * lam, dual_q.T @ weight.to(p) @ dual_p, q, p)

    def change(self, least_ratio: float) -> Tensor:
        """[out, in]"""
        chosen = self.ratios >= least_ratio
        size = (self.values[chosen].square().sum() / chosen.sum().clamp(min=1)).sqrt()
        noise = size * torch.randn_like(self.values)
        return self.outputs @ ((noise - self.values) * chosen) @ self.inputs.T


def least_ratio(found: Sequence[Coordinates], damage: float) -> float:
    ratios, order = torch.cat([one.ratios.flatten() for one in found]).sort(descending=True)
    costs = torch.cat([one.values.flatten() for one in found])[order].double().square() / 2
    within = int((costs.cumsum(0) <= damage).sum())
    return float(ratios[within - 1]) if within else math.inf


class FisherNoise(Overwrite):
    name = "fisher-noise"
    damage = 0.03
    rounds = 4
    alpha = 2.0
    _guessing_share, _guessing_weight = 0.4, 0.2  # its noisy gradient would hold the repair back

    def begin(self, learner: Learner, setup: Setup) -> None:
        if self.damage:
            found = self.coordinates(learner, setup)
            least = least_ratio(list(found.values()), self.damage)
            for matrix, own in found.items():
                weight = learner.model.get_parameter(matrix.name)
                weight.data.add_(matrix.stored(own.change(least), weight).to(weight))
        super().begin(learner, setup)

    def coordinates(self, learner: Learner, setup: Setup) -> dict[Matrix, Coordinates]:
        """The facts are given random answers: at the true ones, the gradient has vanished."""
        count = max(FORGET_BATCHES, math.ceil(len(self._facts) / setup.training.batch_size))
        forget = [self.answered(setup, turn, turn) for turn in range(count)]
        retain, found = _batches(self.protected(setup)), {}
        matrices = lora_matrices(learner, setup.training)
        if left := len(find_targets(learner.base, setup.training.targets or "all")) - len(matrices):
            setup.warn("no-noise", f"{left} matrices, such as stacked experts, get no noise")
        entries = sum(matrix.rows**2 + matrix.columns**2 for matrix in matrices)
        size = math.ceil(len(matrices) / math.ceil(entries / ENTRIES_AT_ONCE))
        parts = [matrices[at : at + size] for at in range(0, len(matrices), size)]
        work = len(parts) * len(forget + retain) + len(matrices)
        with (
            progress("Finding where the facts are held", work) as advance,
            checkpointed(learner.base, setup.runtime.gradient_checkpointing),
        ):
            for part in parts:
                for matrix, f, r in zip(
                    part,
                    kronecker_factors(learner, part, forget, False, advance),
                    kronecker_factors(learner, part, retain, True, advance),
                    strict=True,
                ):
                    if r[1].any():  # else it has no part in any prediction
                        weight = matrix.view(learner.model.get_parameter(matrix.name).data)
                        found[matrix] = Coordinates.of(weight, f, r)
                    advance(1)
        return found

    def protected(self, setup: Setup) -> list[Feed]:
        """The text that the noise is to spare."""
        return [topic.retain for topic in setup.topics if topic.retain]

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        """Where the starting model is sure, its first choice alone is the target. Its runners-up
        for a like subject are the forget subjects' answers, and would teach those again."""
        with learner.frozen():
            target = learner.logits(batch).softmax(-1)
        top = target.amax(-1, keepdim=True)
        target = (target == top).to(target).where(top >= SURE, target)
        return self.alpha * cross_entropy(learner.logits(batch), target)


def _batches(feeds: Sequence[Feed]) -> list[Batch]:
    """The same number of tokens from each."""
    batches = []
    for feed in feeds:
        size = max(1, BATCH_TOKENS // max(len(sample.ids) for sample in feed.head(32)))
        count = feed.count(size, math.ceil(RETAIN_TOKENS / BATCH_TOKENS / len(feeds)))
        batches += [feed.batch(index, size) for index in range(count)]
    return batches
