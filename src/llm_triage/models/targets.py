"""The target set: every attention and feed-forward projection inside the decoder blocks."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from llm_triage.errors import InputError

MIXES_TOKENS = re.compile(r"attn|attention|mixer|mamba|conv(?!1d)|recurrent", re.IGNORECASE)
OTHER_SENSES = re.compile(r"vision|visual|image|audio")
REFUSED = {
    "cpmant": "its tokens see later ones",
    "prophetnet": "it predicts several tokens at once",
    "reformer": "it has gradients in training mode alone",
    "xlnet": "its tokens see later ones",
}
EXPERT_COUNTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")


@dataclass(frozen=True)
class Matrix:
    """One weight, seen as [rows, columns] = [outputs, inputs]. Stacked experts stack their rows."""

    name: str
    layer: int
    projection: str
    kind: Literal["attention", "ffn"]
    transposed: bool
    rows: int
    columns: int
    inputs_first: bool = False
    """Its stacked experts are stored as [experts, inputs, outputs]."""

    @property
    def module(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def size(self) -> int:
        return self.rows * self.columns

    def view(self, stored: Tensor) -> Tensor:
        """A weight or gradient in its stored shape, as [rows, columns]."""
        return stored.T if self.transposed else stored.reshape(self.rows, self.columns)

    def stored(self, matrix: Tensor, like: Tensor) -> Tensor:
        """The inverse of `view`."""
        return matrix.T if self.transposed else matrix.reshape(like.shape)

    def inputs_last(self, stored: Tensor) -> Tensor:
        """A view of the weight as [..., outputs, inputs], expert by expert."""
        return stored.mT if self.transposed or self.inputs_first else stored


def decoder_blocks(model: PreTrainedModel) -> list[nn.Module]:
    """The largest list of modules in the text decoder."""
    for root in (model.get_decoder(), model):
        lists = [
            module
            for name, module in root.named_modules()
            if isinstance(module, nn.ModuleList) and not OTHER_SENSES.search(name)
        ]
        if lists:
            return list(max(lists, key=lambda blocks: sum(p.numel() for p in blocks.parameters())))
    raise InputError("the model has no list of decoder blocks. Name a causal language model")


def find_targets(model: PreTrainedModel, selection: str = "all") -> list[Matrix]:
    """`selection` is all, attention, ffn, or name patterns with commas between."""
    if reason := REFUSED.get(architecture := model.config.model_type):
        raise InputError(f"the architecture {architecture} cannot be audited, as {reason}")
    names = {module: name for name, module in model.named_modules()}
    config = model.config.get_text_config()
    counts = [getattr(config, key, None) for key in EXPERT_COUNTS]
    experts = max((count for count in counts if isinstance(count, int)), default=0)
    matrices = []
    for layer, block in enumerate(decoder_blocks(model)):
        for path, weight in block.named_parameters():
            parts = path.split(".")
            owners = [block.get_submodule(".".join(parts[:n])) for n in range(1, len(parts))]
            if not owners or not _is_projection(path, owners[-1], weight, experts):
                continue
            lineage = " ".join([path, *(type(owner).__name__ for owner in owners)])
            transposed = isinstance(owners[-1], Conv1D)
            columns = weight.shape[0 if transposed else -1]
            matrices.append(
                Matrix(
                    name=f"{names[block]}.{path}",
                    layer=layer,
                    projection=path.removesuffix(".weight"),
                    kind="attention" if MIXES_TOKENS.search(lineage) else "ffn",
                    transposed=transposed,
                    rows=weight.numel() // columns,
                    columns=columns,
                    inputs_first=weight.ndim == 3 and _stores_inputs_first(owners[-1]),
                )
            )
    return _select(matrices, selection)


def _stores_inputs_first(experts: nn.Module) -> bool:
    """transformers marks such experts, but for Llama 4's."""
    return getattr(experts, "is_transposed", type(experts).__name__ == "Llama4TextExperts")


def _is_projection(path: str, owner: nn.Module, weight: Tensor, experts: int) -> bool:
    if weight.ndim < 2 or "bias" in path.rpartition(".")[2] or "router" in path:
        return False
    if isinstance(owner, nn.Linear):  # a router has one output an expert; a shared gate has one
        return not (experts and path.endswith("gate.weight") and len(weight) in (1, experts))
    if isinstance(owner, nn.Conv1d | nn.Embedding) or type(owner).__name__.endswith("Norm"):
        return False
    stacked = weight.ndim == 3 and min(weight.shape[1:]) > 1
    return isinstance(owner, Conv1D) or stacked or "experts" in path


def _select(matrices: list[Matrix], selection: str) -> list[Matrix]:
    def matches(matrix: Matrix, pattern: str) -> bool:
        if pattern in ("all", "attention", "ffn"):
            return pattern in ("all", matrix.kind)
        return bool(pattern) and fnmatchcase(matrix.name, f"*{pattern}*")

    patterns = [pattern.strip() for pattern in selection.split(",")]
    for pattern in patterns:
        if not any(matches(matrix, pattern) for matrix in matrices):
            known = ", ".join(dict.fromkeys(matrix.projection for matrix in matrices))
            raise InputError(
                f"--targets {pattern!r} selects no matrix. This model's projections are: {known}",
                option="targets",
            )
    return [m for m in matrices if any(matches(m, pattern) for pattern in patterns)]
