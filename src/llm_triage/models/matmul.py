"""The matrix product that the fast path spends its time in."""

from __future__ import annotations

import os
from functools import cache

import torch
from torch import Tensor

# oneDNN and torch each keep a compiled kernel for every shape, and nearly every pass has a new
# length. At their default of 1,024 kernels, a long run grows by most of a gigabyte. One pass needs
# fewer than 128. Both settings are read at the first product.
for _setting in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_setting, "128")


def product(x: Tensor, weight: Tensor, addend: Tensor | None = None) -> Tensor:
    """x [T, K] @ weight [N, K]ᵀ + addend ([N] or [T, N]), rounded once. Not differentiable.

    In float32 on a CPU, torch.mm calls MKL, which on AMD's processors runs at under half of
    oneDNN's rate. The choice is never timed, so that every run rounds alike. On a processor
    without bfloat16 kernels, torch's own loop is up to a hundred times slower than float32.
    """
    if x.is_cpu and x.dtype == torch.bfloat16 and not _has_bfloat16():
        return product(x.float(), weight.float(), addend if addend is None else addend.float()).to(
            x
        )
    if x.is_cpu and x.dtype == torch.float32 and x.numel() and weight.numel() and _has_onednn():
        bias = addend if addend is not None and addend.ndim == 1 else None
        result = _onednn(x, weight, bias)
        return result if addend is bias else result.add_(addend)  # type: ignore[arg-type]
    return x @ weight.T if addend is None else torch.addmm(addend, x, weight.T)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not (weight.is_contiguous() or weight.T.is_contiguous()):
        weight = weight.contiguous()
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result


@cache
def _has_onednn() -> bool:
    """The operator is not public, so try it once on numbers with an exact answer."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    x = torch.arange(6.0, dtype=torch.float32).reshape(2, 3)
    try:
        return torch.equal(_onednn(x.T, x.T, None), x.T @ x)
    except (AttributeError, RuntimeError):
        return False


@cache
def _has_bfloat16() -> bool:
    built = torch.backends.mkldnn.is_available()
    return bool(built and torch.ops.mkldnn._is_mkldnn_bf16_supported())
