"""How near corpora lie: in an embedder's space, and in a model's largest Fisher entries."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

Z95 = 1.96
Vectors = Sequence[Tensor]
"""A role's corpora, each as [samples, width] unit vectors. The corpora weigh the same."""


def similarity(one: Vectors, other: Vectors) -> float:
    """The mean cosine over all pairs, which is the product of the two mean vectors."""
    return float(_centre(one) @ _centre(other))


def similarity_margin(pivot: Vectors, near: Vectors, far: Vectors) -> tuple[float, float | None]:
    """sim(pivot, near) − sim(pivot, far), and its 95% half-width by the delta method."""
    margin = similarity(pivot, near) - similarity(pivot, far)
    if min(len(vectors) for vectors in (*pivot, *near, *far)) < 2:
        return margin, None
    slopes = [(pivot, _centre(near) - _centre(far)), (near, _centre(pivot)), (far, _centre(pivot))]
    variance = sum(
        float((vectors.double() @ slope).var()) / len(vectors) / len(role) ** 2
        for role, slope in slopes
        for vectors in role
    )
    return margin, Z95 * math.sqrt(variance)


def _centre(role: Vectors) -> Tensor:
    return torch.stack([vectors.double().mean(0) for vectors in role]).mean(0)


def largest_entries(pieces: Iterable[tuple[int, Tensor]], k: int) -> Tensor:
    """The places of the k largest entries, largest first. Zeros have no rank, so they stay out.

    Each piece is (the place of its first entry, q). Only k entries are held between pieces.
    """
    values, places = torch.empty(0, dtype=torch.float64), torch.empty(0, dtype=torch.int64)
    for start, q in pieces:
        best = q.flatten().topk(min(k, q.numel()), sorted=False)
        values = torch.cat([values, best.values.to("cpu", torch.float64)])
        places = torch.cat([places, best.indices.cpu() + start])
        values, order = values.topk(min(k, len(values)))
        places = places[order]
    return places[values > 0]


def overlap(one: Tensor, other: Tensor, k: int) -> float:
    """|top_k(X) ∩ top_k(Y)| / k, from places in the order of `largest_entries`."""
    return int(torch.isin(one[:k], other[:k]).sum()) / k
