"""The matrix product that the fast path spends its time in."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch
from torch import Tensor

WORTH_COMPILING = 1 << 23  # multiplications: oneDNN makes a kernel for each new shape


def product(x: Tensor, weight: Tensor, addend: Tensor | None = None) -> Tensor:
    """x [T, K] @ weight [N, K]ᵀ + addend ([N] or [T, N]), rounded once. Not differentiable.

    In float32 on a CPU, torch.mm calls MKL, which on AMD's processors with AVX-512 runs at under
    half of oneDNN's rate. With AVX2 alone, oneDNN is faster only if it has to transpose nothing.
    The choice is never timed, so that every run rounds alike. On a processor without bfloat16
    kernels, torch's own loop is up to a hundred times slower than float32.
    """
    if _lacks_kernel(x):
        widened = None if addend is None else addend.float()
        return product(x.float(), weight.float(), widened).to(x.dtype)
    if (
        x.is_cpu
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and x.numel() * len(weight) >= WORTH_COMPILING
        and _suits_onednn(x, weight)
    ):
        bias = addend if addend is not None and addend.ndim == 1 else None
        result = _onednn(x, weight, bias)
        return result if addend is bias else result.add_(addend)  # type: ignore[arg-type]
    return x @ weight.T if addend is None else torch.addmm(addend, x, weight.T)


def differentiable_product(x: Tensor, weight: Tensor, addend: Tensor | None = None) -> Tensor:
    """As `product`, by torch's own operators wherever those have a kernel."""
    if _lacks_kernel(x):
        return _Widened.apply(x, weight, addend)  # type: ignore[no-untyped-call, no-any-return]
    return x @ weight.T if addend is None else torch.addmm(addend, x, weight.T)


class _Widened(torch.autograd.Function):
    """Plain casts would keep a float32 copy of every weight until the backward pass."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, addend: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return product(x, weight, addend)

    @staticmethod
    def backward(context: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = context.saved_tensors, context.needs_input_grad
        return (
            differentiable_product(g, weight.T) if wanted[0] else None,
            differentiable_product(g.T, x.T) if wanted[1] else None,
            g if wanted[2] else None,
        )


def _lacks_kernel(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.bfloat16 and not _has_bfloat16()


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    capability = _onednn_capability()
    untransposed = x.is_contiguous() and weight.is_contiguous()
    return capability == "AVX512" or (capability == "AVX2" and untransposed)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not (weight.is_contiguous() or weight.T.is_contiguous()):
        weight = weight.contiguous()
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result


@cache
def _onednn_capability() -> str | None:
    """The operator is not public, so try it once on numbers with an exact answer."""
    if (capability := torch.backends.cpu.get_cpu_capability()) not in ("AVX2", "AVX512"):
        return None
    x = torch.arange(6.0, dtype=torch.float32).reshape(2, 3)
    try:
        return capability if torch.equal(_onednn(x.T, x.T, None), x.T @ x) else None
    except (AttributeError, RuntimeError):
        return None


@cache
def _has_bfloat16() -> bool:
    built = torch.backends.mkldnn.is_available()
    return bool(built and torch.ops.mkldnn._is_mkldnn_bf16_supported())
