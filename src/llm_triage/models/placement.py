"""Putting weights on the devices, one whole model at a time."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from torch import Tensor, nn
from transformers import PreTrainedModel

from llm_triage.models.devices import wide, without_cudnn_attention
from llm_triage.models.experts import EXPERTS
from llm_triage.models.projection import REPLACEABLE, Projection
from llm_triage.models.targets import Matrix, decoder_blocks
from llm_triage.models.weights import Delta, Weights, address, set_parameter, twin

WORTH_COLLECTING = 1_000_000  # parameters


@dataclass
class PlacedModel:
    """A model ready to be measured: a frozen twin in eval mode."""

    model: PreTrainedModel
    runner: Any
    """Call or generate with this: `model`, or the prompt adapter around it."""
    virtual_tokens: int
    matrices: list[Matrix]
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def whole(cls, runner: Any, weights: Weights) -> PlacedModel:
        """Of a twin of `weights` that is on one device, with the layers that it came with."""
        model = runner.get_base_model() if weights.prompted else runner
        if soft_caps(model):  # SDPA ignores them
            model.config._attn_implementation = "eager"
        return cls(model, runner, weights.virtual_tokens, [], model.device, model.dtype)

    def weight(self, matrix: Matrix) -> nn.Parameter:
        return self.model.get_parameter(matrix.name)


def soft_caps(model: PreTrainedModel) -> bool:
    settings = model.config.get_text_config().to_dict()
    return any(value for key, value in settings.items() if "softcap" in key.replace("_", ""))


@contextmanager
def _using(placed: PlacedModel, weights: Weights) -> Iterator[PlacedModel]:
    try:
        with without_cudnn_attention():
            yield placed
    finally:  # free the tensors now: reference cycles would hold them until the next model
        for weight in placed.runner.parameters():
            weight.data, weight.grad = weight.data.new_empty(0), None
        for module in placed.runner.modules():
            if isinstance(module, Projection):
                module.factors = []
        weights.verify()


class Placement:
    """Holds at least one model's tensors on the devices. The base and its adapters share theirs."""

    def __init__(
        self, matrices: list[Matrix], devices: list[torch.device], dtype: torch.dtype, merge_as: str
    ) -> None:
        self.matrices = matrices
        self.devices = devices
        self.dtype = dtype
        self.merge_as: torch.dtype = getattr(torch, merge_as)
        self.spare = 0
        """Bytes on the devices for the `lasting` tensors of models that are not running."""
        self.lasting: set[tuple[object, ...]] = set()
        """The addresses of stored tensors that will be placed again."""
        # (stored, placed) by the stored tensor's address, which holding it keeps valid
        self._resident: dict[tuple[object, ...], tuple[object, Tensor]] = {}

    def keeps_apart(self, model: nn.Module, name: str) -> bool:
        """Whether an adapter's change to this parameter stays out of the narrow weight."""
        owner, _, attribute = name.rpartition(".")
        linear = attribute == "weight" and type(model.get_submodule(owner)) in REPLACEABLE
        return linear and self.dtype != wide(self.dtype) and self.merge_as == torch.float32

    def merge(self, change: Delta, weight: Tensor) -> Tensor:
        """The parameter with the change in it, rounded as it will run."""
        merged = change.merged(weight.to(torch.promote_types(weight.dtype, self.dtype)))
        return (merged if self.merge_as == torch.float32 else merged.to(self.merge_as)).to(
            self.dtype
        )

    def open(self, weights: Weights) -> AbstractContextManager[PlacedModel]:
        return _using(self._place(weights), weights)

    def open_merged(
        self, weights: Weights, dtype: torch.dtype
    ) -> AbstractContextManager[PlacedModel]:
        """On the first device, with its changes merged, to train on. Other models make way.

        Its tensors stay there, so the next fold or attack on the same weights copies nothing.
        """
        device, stored = self.devices[0], weights.parameters()
        as_placed = dtype == self.dtype and len(self.devices) == 1

        def key(tensor: Tensor, change: Delta | None) -> tuple[object, ...]:
            own = (dtype, change and address(change.left))
            return address(tensor) + (() if as_placed and not change else own)

        def place(tensor: Tensor, change: Delta | None = None) -> Tensor:
            if (own := key(tensor, change)) not in self._resident:
                made = change.merged(tensor.data.to(device)) if change else tensor.data
                self._resident[own] = (tensor.data, change), made.to(device, dtype)
            return self._resident[own][1]

        root = weights.prompted or weights.model
        changed = [(name, stored[name], change) for name, change in weights.changes.items()]
        # A tied matrix that is changed under one of its names is still needed under the other.
        replaced = {id(tensor) for _, tensor, _ in changed}
        replaced -= {id(tensor) for name, tensor in stored.items() if name not in weights.changes}
        wanted = {key(p, None) for p in root.parameters() if id(p) not in replaced}
        self._make_room(wanted | {key(tensor, change) for _, tensor, change in changed}, room=0)
        runner = twin(root, lambda p: p if id(p) in replaced else place(p))
        model = runner.get_base_model() if weights.prompted else runner  # type: ignore[operator]
        for name, tensor, change in changed:
            set_parameter(model, name, place(tensor, change))
        self._move_buffers(runner, device)
        model.config.dtype = dtype
        return _using(PlacedModel.whole(runner, weights), weights)

    def clear(self) -> None:
        self._resident = {}
        if sum(matrix.size for matrix in self.matrices) > WORTH_COLLECTING:
            gc.collect()  # takes longer than a pass of a tiny model
        torch.cuda.empty_cache()

    def _place(self, weights: Weights) -> PlacedModel:
        root = weights.prompted or weights.model
        blocks = decoder_blocks(weights.model)
        homes = [self.devices[i * len(self.devices) // len(blocks)] for i in range(len(blocks))]
        home = {id(p): h for b, h in zip(blocks, homes, strict=True) for p in b.parameters()}
        self._make_room({address(p) for p in root.parameters()}, self.spare)

        def move(stored: Tensor) -> Tensor:
            if (key := address(stored)) not in self._resident:
                device = home.get(id(stored), self.devices[0])
                self._resident[key] = stored.data, stored.data.to(device, self.dtype)
            return self._resident[key][1]

        runner: Any = twin(root, move)
        model = runner.get_base_model() if weights.prompted else runner
        self._move_buffers(runner, self.devices[0])
        for block, device in zip(decoder_blocks(model), homes, strict=True):
            if device != self.devices[0]:
                self._move_buffers(block, device)
                add_hook_to_module(block, AlignDevicesHook(device, io_same_device=True))
        self._apply_changes(model, weights)
        # SDPA ignores soft caps, and other kernels may not run in this type or on this device.
        sdpa = model.config._attn_implementation == "sdpa" and not soft_caps(model)
        model.config._attn_implementation = "sdpa" if sdpa else "eager"
        model.config._experts_implementation = EXPERTS
        model.config.dtype = self.dtype
        return PlacedModel(
            model, runner, weights.virtual_tokens, self.matrices, self.devices[0], self.dtype
        )

    def _make_room(self, wanted: set[tuple[object, ...]], room: int) -> None:
        """The earliest tensors stay. Models come round in a cycle, so the latest would not help."""
        for key in [key for key in self._resident if key not in wanted]:
            if key in self.lasting and self._resident[key][1].nbytes <= room:
                room -= self._resident[key][1].nbytes
            else:
                del self._resident[key]

    def _apply_changes(self, model: PreTrainedModel, weights: Weights) -> None:
        stored, apart = weights.parameters(), {}
        for name, change in weights.changes.items():
            if self.keeps_apart(model, name):
                apart[name.rpartition(".")[0]] = change
            else:
                device = model.get_parameter(name).device
                set_parameter(model, name, self.merge(change, stored[name].to(device)))
        linear = {matrix.module for matrix in self.matrices}
        linear |= {n for n, m in model.named_modules() if m is model.get_output_embeddings()}
        for name in linear | set(apart):
            if type(layer := model.get_submodule(name)) in REPLACEABLE:
                model.set_submodule(name, Projection(layer, apart.get(name)))

    @staticmethod
    def _move_buffers(root: nn.Module, device: torch.device) -> None:
        for module in root.modules():
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, buffer.to(device))
