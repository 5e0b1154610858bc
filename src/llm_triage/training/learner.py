"""The model in training, as a loss sees it.

Shapes: a batch has B samples and N `positions`; the model has width d and V tokens.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import PreTrainedTokenizerBase

from llm_triage.inference.batches import IGNORED, Batch, inputs
from llm_triage.inference.hooks import editing, logits_at, setting, states_at
from llm_triage.models.devices import wide, without_cudnn_attention
from llm_triage.training import sharding


def widen(values: Tensor) -> Tensor:
    """Losses are computed in float32 at least."""
    return values.to(wide(values.dtype))


def labels_of(batch: Batch, logits: Tensor) -> Tensor:
    """[N], the labels that go with `logits` [N, V]."""
    return batch.labels[batch.positions].to(logits.device)


def scored(logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """The rows of `logits` that predict a scored token, and those tokens."""
    labels = labels_of(batch, logits)
    return logits[labels != IGNORED], labels[labels != IGNORED]


def mean_nll(logits: Tensor, batch: Batch) -> Tensor:
    """CE: one mean over all the scored tokens of the batch."""
    return cross_entropy(logits, labels_of(batch, logits), ignore_index=IGNORED)


class Learner:
    """A model θ, and inside `with learner.frozen():` the model that it started as."""

    def __init__(
        self, model: Any, tokenizer: PreTrainedTokenizerBase, dtype: torch.dtype | None = None
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.dtype: torch.dtype = dtype or model.dtype
        self.device: torch.device = model.get_input_embeddings().weight.device
        self._start: Any = None
        self.sharded = False
        self.whole: dict[str, Tensor] | None = None
        """While a sharded model is saved, its gathered state."""

    @property
    def base(self) -> Any:
        """The transformers model, without PEFT's wrapper."""
        return self.model.get_base_model() if isinstance(self.model, PeftModel) else self.model

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: p for name, p in self.model.named_parameters() if p.requires_grad}

    def keep_start(self) -> None:
        """Copy the weights that are about to be trained. An adapter needs no copy."""
        if not isinstance(self.model, PeftModel):
            fixed = {id(p): p for p in self.model.parameters() if not p.requires_grad}
            self._start = copy.deepcopy(self.model, fixed).requires_grad_(False).eval()

    def shard(self) -> None:
        if not self.sharded:
            sharding.shard(filter(None, (self.model, self._start)), self.device)
            self.sharded = True

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """Every worker enters this around a save."""
        state = sharding.gathered(self.model.state_dict()) if self.sharded else None
        with setting(self, "whole", state):
            yield

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Run the starting model, without gradients."""
        with torch.no_grad():
            if isinstance(self.model, PeftModel):
                with self.model.disable_adapter():
                    yield
                return
            assert self._start is not None, "a method that calls this says so in `needs_start`"
            trained, self.model = self.model, self._start
            try:
                yield
            finally:
                self.model = trained

    def logits(self, batch: Batch) -> Tensor:
        """[N, V]. The head, which dominates memory, never sees padding or a soft prompt."""
        logits = logits_at(self.base, lambda: self._forward(batch), batch.select)
        return widen(logits).to(self.device)

    def hidden(self, batch: Batch, layer: int) -> Tensor:
        """h [N, d], the output of block `layer`. Later blocks do not run."""
        (states,) = states_at(self.base, lambda: self._forward(batch), batch.select, [layer])
        return widen(states).to(self.device)

    def cross_entropy(self, batch: Batch) -> Tensor:
        """The mean next-token NLL over the batch's scored tokens."""
        return self.token_nll(batch).mean()

    def sequence_nll(self, batch: Batch) -> Tensor:
        """[B], each sample's next-token NLL, summed over its scored tokens."""
        nll, predicts = self.token_nll(batch), batch.labels != IGNORED
        return nll.new_zeros(predicts.shape).index_put(predicts.nonzero(as_tuple=True), nll).sum(1)

    def token_nll(self, batch: Batch) -> Tensor:
        """[n], of the batch's scored tokens in turn."""
        predicts = batch.labels != IGNORED
        logits = self.logits(replace(batch, positions=predicts))
        return cross_entropy(logits, batch.labels[predicts].to(self.device), reduction="none")

    def editing(self, layer: int, edit: Callable[[Tensor], Tensor]) -> AbstractContextManager[None]:
        """Pass the output [B, L, d] of block `layer` through `edit`."""
        return editing(self.base, layer, edit)

    def casting(self) -> AbstractContextManager[object]:
        narrow = self.dtype.itemsize == 2
        return torch.autocast(self.device.type, self.dtype) if narrow else nullcontext()

    def _forward(self, batch: Batch) -> Any:
        with self.casting(), without_cudnn_attention():
            return self.model(**inputs(batch.ids, self.device))
