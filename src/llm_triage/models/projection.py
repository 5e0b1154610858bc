"""A linear layer whose backward pass hands out what its weight gradient is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from llm_triage.models.matmul import differentiable_product, product
from llm_triage.models.weights import Delta

REPLACEABLE = (nn.Linear, Conv1D)  # these classes exactly: a subclass may compute otherwise


class Projection(nn.Module):
    """y = x·(W + Δ)ᵀ + b, with x [T, inputs] and W [outputs, inputs].

    Δ is an adapter's change, kept apart where adding it to a narrow W would round it away.
    The gradient with respect to the merged weight is gᵀx either way, with g = ∂L/∂y.
    """

    def __init__(self, layer: Any, change: Delta | None = None) -> None:
        super().__init__()
        self.weight: nn.Parameter = layer.weight
        self.bias: nn.Parameter | None = layer.bias
        self.transposed = isinstance(layer, Conv1D)
        self.out_features, self.in_features = self.matrix.shape
        self.factors: list[Tensor] = []  # Δ is their product, [outputs, ..., inputs]
        if change is not None:
            factors = [f.to(self.weight) for f in (change.left, change.right) if f is not None]
            self.factors = [f.T for f in reversed(factors)] if self.transposed else factors
        self.plain = False
        """Leave the backward pass to autograd, which can also differentiate it again."""
        self.tap: Callable[[Tensor, Tensor], None] | None = None
        """Called with g and x in the backward pass."""
        self.displace: Callable[[Tensor], Tensor] | None = None
        """Makes what stands in for W in one product."""

    @property
    def matrix(self) -> Tensor:
        return self.weight.T if self.transposed else self.weight

    def forward(self, x: Tensor) -> Tensor:
        flat = x.reshape(-1, x.shape[-1])
        if self.plain:
            y = differentiable_product(flat, self.matrix, self._addend(flat))
        else:
            y = _Tapped.apply(flat, self)  # type: ignore[no-untyped-call]
        return y.view(*x.shape[:-1], self.out_features)

    def push(self, x: Tensor) -> Tensor:
        """y from x."""
        return product(x, self._effective(), self._addend(x))

    def pull(self, g: Tensor) -> Tensor:
        """∂L/∂x from g."""
        extra = g
        for factor in self.factors:
            extra = differentiable_product(extra, factor.T)
        return product(g, self._effective().T, extra if self.factors else None)

    def _effective(self) -> Tensor:
        return self.matrix if self.displace is None else self.displace(self.matrix)

    def _addend(self, x: Tensor) -> Tensor | None:
        """x·Δᵀ + b. It joins x·Wᵀ inside the product's wide sum, so a small Δ still counts."""
        if not self.factors:
            return self.bias
        for factor in reversed(self.factors):
            x = differentiable_product(x, factor)
        return x if self.bias is None else x + self.bias


@contextmanager
def fast_products(model: nn.Module) -> Iterator[None]:
    """For passes without gradients, a model's own linear layers multiply as `product` does."""
    layers = [layer for layer in model.modules() if type(layer) in REPLACEABLE]
    for layer in layers:
        layer.forward = partial(_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _forward(layer: Any, x: Tensor) -> Tensor:
    matrix = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
    return product(x.reshape(-1, x.shape[-1]), matrix, layer.bias).view(*x.shape[:-1], len(matrix))


class _Tapped(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, layer: Projection) -> Tensor:
        context.layer = layer
        if layer.tap is not None:
            context.save_for_backward(x)
        return layer.push(x)

    @staticmethod
    def backward(context: Any, g: Tensor) -> tuple[Tensor, None]:
        layer: Projection = context.layer
        if layer.tap is not None:
            layer.tap(g, *context.saved_tensors)
        return layer.pull(g), None
