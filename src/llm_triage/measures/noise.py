"""Random numbers that are made again from their seed, so that θ and θ′ see the same ones."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from llm_triage.models.targets import Matrix


def generator(device: torch.device, *seed: object) -> torch.Generator:
    digest = hashlib.sha256(repr(seed).encode()).digest()
    return torch.Generator(device).manual_seed(int.from_bytes(digest[:8]) >> 1)


@dataclass(frozen=True)
class Probe:
    """scale · z, where z is a Rademacher vector over the target set."""

    seed: str
    scale: float = 1.0

    def draw(self, matrix: Matrix, like: Tensor) -> Tensor:
        """A new [rows, columns] tensor. One random bit an entry, unpacked by a table."""
        words = torch.empty(-(-matrix.size // 64), dtype=torch.int64, device=like.device)
        words.random_(-(2**63), None, generator=generator(like.device, self.seed, matrix.name))
        table = _signs(self.scale, like.dtype, like.device)
        signs = functional.embedding(words.view(torch.uint16).int(), table)
        return signs.view(-1)[: matrix.size].view(matrix.rows, matrix.columns)


@lru_cache(maxsize=32)
def _signs(scale: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """[65536, 16]: row n holds the bits of n as ±scale."""
    bits = (torch.arange(1 << 16)[:, None] >> torch.arange(16)) & 1
    return ((2 * bits - 1).double() * scale).to(device, dtype)


@dataclass(frozen=True)
class LabelNoise:
    """Draws y ~ p as argmax(ln p + Gumbel noise), which mostly agrees between similar models."""

    seed: str
    vocabulary: int
    """The base's. Tokens that a checkpoint has added are never drawn."""

    def draw(self, log_probs: Tensor, first: int) -> Tensor:
        """Labels [n] for log_probs [n, V] of the subset's scored tokens number `first` onwards."""
        labels = []
        uniform = torch.empty(self.vocabulary, device=log_probs.device)
        for number, row in enumerate(log_probs[:, : self.vocabulary], first):
            uniform.uniform_(generator=generator(row.device, self.seed, number))
            labels.append((row - uniform[: len(row)].log_().neg_().log_()).argmax())
        return torch.stack(labels)
