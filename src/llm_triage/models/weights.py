"""A model's weights at rest. They may be the caller's own, so nothing writes to them."""

from __future__ import annotations

import copy
import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from accelerate.hooks import remove_hook_from_module
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from llm_triage.core.records import Notice
from llm_triage.errors import InputError
from llm_triage.models.devices import wide

ModuleT = TypeVar("ModuleT", bound=nn.Module)
WATCHED = 256  # entries of each tensor
INERT_SETTINGS = {
    "_name_or_path",
    "architectures",
    "bos_token_id",
    "dtype",
    "eos_token_id",
    "gradient_checkpointing",
    "pad_token_id",
    "quantization_config",
    "transformers_version",
    "use_cache",
}


@dataclass(frozen=True)
class Delta:
    """What an adapter adds to one parameter, in its stored shape: left @ right, or left alone."""

    left: Tensor
    right: Tensor | None = None

    def merged(self, weight: Tensor) -> Tensor:
        """weight + change, in float32 or wider, on the weight's device."""
        weight = weight.to(wide(weight.dtype))
        if self.right is None:
            return weight + self.left.to(weight)
        return torch.addmm(weight, self.left.to(weight), self.right.to(weight))


@dataclass
class Weights:
    """θ: a frozen model in its stored type, and what adapters add to it."""

    model: PreTrainedModel
    changes: dict[str, Delta] = field(default_factory=dict)
    prompted: nn.Module | None = None
    """The PEFT model that puts virtual tokens before `model`'s input."""
    virtual_tokens: int = 0
    quantised: bool = False
    notices: list[Notice] = field(default_factory=list)
    verify: Callable[[], None] = lambda: None
    """Raises if the files or the caller's tensors have changed, since `model` shares their memory.

    Whatever is computed from the weights calls it afterwards, before the value is kept.
    """

    def also_verifying(self, check: Callable[[], None]) -> Weights:
        earlier = self.verify

        def verify() -> None:
            earlier()
            check()

        return replace(self, verify=verify)

    def parameters(self) -> dict[str, Tensor]:
        """By name, before `changes`. A tied parameter appears under each of its names."""
        return dict(self.model.named_parameters(remove_duplicate=False))

    def tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Everything that the model's outputs depend on, apart from its configuration."""
        yield from (self.prompted or self.model).state_dict().items()
        for name, change in self.changes.items():
            yield f"{name}+left", change.left
            if change.right is not None:
                yield f"{name}+right", change.right


def twin(module: ModuleT, convert: Callable[[Tensor], Tensor] = Tensor.detach) -> ModuleT:
    """A frozen copy of the module tree whose parameters are `convert(original)`.

    By default they share the originals' storage, so a twin of an 8B model costs no memory.
    Hooks, modes, settings and even modules of a twin can be changed without a way back.
    """
    memo: dict[int, Any] = {id(p): frozen(convert(p)) for p in module.parameters()}
    parts = list(module.modules())
    for part in parts:
        memo[id(part)] = object.__new__(type(part))
        if "_original_forward" in vars(part):  # left by mixed precision, and bound to the original
            memo[id(part.forward)] = memo[id(part._original_forward)] = None
    for part in parts:
        own = (item for item in vars(part).items() if item[0] != "_compiled_call_impl")
        vars(memo[id(part)]).update((name, _copied(value, memo)) for name, value in own)
    clone: ModuleT = memo[id(module)]
    for part in [memo[id(part)] for part in parts]:
        if "_original_forward" in vars(part):
            del part.forward, part._original_forward
        if hasattr(part, "_hf_hook"):
            remove_hook_from_module(part)
    return clone.eval()


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    """Each module has a dozen empty tables of hooks, which would take deepcopy most of its time."""
    if type(value) in (dict, OrderedDict, set) and not value:
        return memo.setdefault(id(value), type(value)())
    return copy.deepcopy(value, memo)


def frozen(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor.detach(), requires_grad=False)


def set_parameter(model: nn.Module, name: str, value: Tensor) -> None:
    """Replace the parameter under this one name, which unties it from any other."""
    owner, _, attribute = name.rpartition(".")
    setattr(model.get_submodule(owner), attribute, frozen(value))


def behaviour_settings(config: PreTrainedConfig) -> dict[str, Any]:
    """The part of a configuration that can change what the model computes in eval mode."""
    return {
        key: value
        for key, value in config.to_dict().items()
        if key not in INERT_SETTINGS and "drop" not in key
    }


class Fingerprinter:
    """SHA-256 of a model's content, whatever its path, name or sharding."""

    def __init__(self, base: Weights) -> None:
        self._base = base  # kept alive: its tensors are known by address, and adapters share them
        self._known: dict[tuple[object, ...], bytes] = {}
        self._known = self._digests(base)

    def __call__(self, weights: Weights) -> str:
        digests = self._digests(weights)
        settings = behaviour_settings(weights.model.config)
        total = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode())
        for name, tensor in sorted(weights.tensors(), key=lambda item: item[0]):
            total.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
            total.update(digests[address(tensor)])
        weights.verify()
        return total.hexdigest()

    def _digests(self, weights: Weights) -> dict[tuple[object, ...], bytes]:
        new = {address(t): t for _, t in weights.tensors() if address(t) not in self._known}
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return self._known | dict(zip(new, pool.map(_digest, new.values()), strict=True))


def watch_memory(weights: Weights) -> Callable[[], None]:
    """A check that no training step has changed the tensors, from a few entries of each."""

    def entries() -> list[bytes]:
        flat = [tensor.reshape(-1) for _, tensor in weights.tensors()]
        return [_digest(t[:: 1 + len(t) // WATCHED].clone()) for t in flat]

    before = entries()

    def verify() -> None:
        if entries() != before:
            raise InputError(
                "a loaded model changed while it was in use, so nothing measured since is kept. "
                "Give a copy, or audit it between training steps with TriageCallback"
            )

    return verify


def address(tensor: Tensor) -> tuple[object, ...]:
    """Equal for tensors that are the same memory, while one of them is alive."""
    return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _digest(tensor: Tensor) -> bytes:
    return hashlib.sha256(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data).digest()
