"""Random numbers that are made again from their seed, so that θ and θ′ see the same ones."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import torch
from torch import Tensor
from torch.nn import functional

from llm_triage.models.targets import Matrix

TOKENS_A_SEED = {"cpu": 1, "cuda": 128}  # of label noise: a GPU wants few, large kernels


def generator(device: torch.device, *seed: object) -> torch.Generator:
    digest = hashlib.sha256(repr(seed).encode()).digest()
    return torch.Generator(device).manual_seed(int.from_bytes(digest[:8]) >> 1)


class Probe:
    """A Rademacher vector z over the target set, and the step ε that is taken along it."""

    def __init__(self, seed: str, step: float = 0.0) -> None:
        self.step = step
        # Going back, a matrix's z is wanted twice in a row: for its gradient and for its input's.
        self._latest = lru_cache(maxsize=1)(partial(_rademacher, seed))

    def draw(self, matrix: Matrix, like: Tensor) -> Tensor:
        """z, [rows, columns]. Do not write to it."""
        return self._latest(matrix, like.dtype, like.device)

    def displace(self, matrix: Matrix, weight: Tensor) -> Tensor:
        """W + εz, [rows, columns]."""
        return weight.add(self.draw(matrix, weight), alpha=self.step)


def _rademacher(seed: str, matrix: Matrix, dtype: torch.dtype, device: torch.device) -> Tensor:
    """One random bit an entry, unpacked by a table that is small enough to stay in cache."""
    words = torch.empty(-(-matrix.size // 64), dtype=torch.int64, device=device)
    words.random_(-(2**63), None, generator=generator(device, seed, matrix.name))
    signs = functional.embedding(words.view(torch.uint8).int(), _signs(dtype, device))
    return signs.view(-1)[: matrix.size].view(matrix.rows, matrix.columns)


@cache
def _signs(dtype: torch.dtype, device: torch.device) -> Tensor:
    """[256, 8]: row n holds the bits of n as ±1."""
    bits = (torch.arange(256)[:, None] >> torch.arange(8)) & 1
    return (2 * bits - 1).to(device, dtype)


@dataclass(frozen=True)
class LabelNoise:
    """Draws y ~ p as argmax(ln p + Gumbel noise), which mostly agrees between similar models."""

    seed: str
    vocabulary: int
    """The base's. Tokens that a checkpoint has added are never drawn."""
    start: int = 0
    """How many of the subset's scored tokens come before these groups."""

    def draw(self, log_probs: Tensor, first: int) -> Tensor:
        """Labels [n] for log_probs [n, V] of the groups' scored tokens number `first` onwards."""
        known = log_probs[:, : self.vocabulary]
        blocks = self._with_uniform(known, first)
        return torch.cat([(rows - u.log_().neg_().log_()).argmax(1) for rows, u in blocks])

    def _with_uniform(self, log_probs: Tensor, first: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Blocks of rows, each with its own u ~ U(0, 1) for the base's vocabulary."""
        size, begin = TOKENS_A_SEED[log_probs.device.type], self.start + first
        uniform = torch.empty(size, self.vocabulary, device=log_probs.device)
        for number in range(begin // size, -(-(begin + len(log_probs)) // size)):
            uniform.uniform_(generator=generator(log_probs.device, self.seed, number))
            start = number * size - begin
            rows = log_probs[max(0, start) : start + size]
            yield rows, uniform[max(0, -start) :][: len(rows), : rows.shape[1]]


class LogitProbe(LabelNoise):
    """Stands in for a drawn label, and changes smoothly with p where a label would flip.

    For random signs z, e = √p ⊙ z − (√p · z)·p has the covariance of p − onehot(y), diag(p) − ppᵀ.
    """

    def to_error(self, log_probs: Tensor, first: int) -> Tensor:
        """e [n, V], which takes the place of ∂L/∂logits. It overwrites log_probs."""
        for rows, u in self._with_uniform(log_probs, first):
            known = rows.exp_()[:, : self.vocabulary]
            signed = known.sqrt().copysign_(u.sub_(0.5))
            rows.mul_(-signed.sum(1, keepdim=True))
            known.add_(signed)
        return log_probs
