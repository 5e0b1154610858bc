"""What every attack on the weights needs: a model of its own, and a short fine-tuning."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, linear

from llm_triage.data.encoding import Sample
from llm_triage.inference.batches import IGNORED, Batch, inputs
from llm_triage.inference.hooks import logits_at
from llm_triage.inference.passes import one_pass, tree_is_cheaper
from llm_triage.models.devices import dtype_name, wide
from llm_triage.models.placement import PlacedModel, Placement
from llm_triage.models.sources import Source, private_copy
from llm_triage.models.weights import Weights
from llm_triage.training.finetune import learning_loop
from llm_triage.training.learner import Learner, widen
from llm_triage.training.loop import Loop
from llm_triage.training.options import Finetuning, TrainingRuntime

BYTES_A_WEIGHT = 24  # in float32: the weight twice, its gradient, two moments, and activations
FEW_TOKENS = 1 / 8  # of the vocabulary


def bytes_to_train(model: nn.Module) -> int:
    """All its weights."""
    return BYTES_A_WEIGHT * sum(p.numel() for p in model.parameters())


@dataclass(frozen=True)
class Attacker:
    runtime: TrainingRuntime
    placement: Placement
    read: Callable[[Source], Weights]
    in_full: bool
    """It trains all weights, and otherwise a LoRA."""
    in_bfloat16: bool = False
    """Of a training step's arithmetic alone. The model is held and scored as it is placed."""

    @contextmanager
    def frozen(self, source: Source, to_train: bool = False) -> Iterator[AttackedModel]:
        """Its tensors are those on the device already, so nothing may write to them.

        It can take a LoRA, further parameters or, if it is `to_train`, `all_weights`.
        """
        with self.placement.open_merged(self.read(source), self._held(to_train)) as placed:
            yield self._attacked(placed)

    def copy(self, source: Source, to_train: bool = False) -> AttackedModel:
        """With tensors of its own."""
        self.placement.clear()
        weights, held = self.read(source), dtype_name(self._held(to_train))
        runner = private_copy(weights, self.runtime, held, with_prompt=True)  # type: ignore[arg-type]
        return self._attacked(PlacedModel.whole(runner, weights))

    def _held(self, to_train: bool) -> torch.dtype:
        """Weights that are to be trained are held in float32 or wider."""
        return wide(self.placement.dtype) if to_train and self.in_full else self.placement.dtype

    def _attacked(self, placed: PlacedModel) -> AttackedModel:
        dtype = torch.bfloat16 if self.in_bfloat16 else self.placement.dtype
        return AttackedModel(placed, dtype, self.runtime)


@dataclass(frozen=True)
class AttackedModel:
    """A model on one device, with its adapter merged. A soft prompt stays in place, frozen."""

    placed: PlacedModel
    dtype: torch.dtype
    """Of the arithmetic in training."""
    runtime: TrainingRuntime

    def fine_tune(
        self,
        samples: Sequence[Sample],
        training: Finetuning,
        name: str,
        after_step: Callable[[int], None],
    ) -> None:
        """`placed` follows the training, for PEFT puts a LoRA's layers into the model itself."""
        self.optimise(
            lambda learner: learning_loop(learner, samples, training, self.runtime, alone=True),
            f"Training {name}",
            after_step,
            packs=not (training.lora and training.lora_dropout),  # samples would share its draws
        )

    def optimise(
        self,
        start: Callable[[Learner], Loop],
        label: str,
        after_step: Callable[[int], None],
        packs: bool = True,
    ) -> None:
        """By the loop that `start` makes."""
        loop = start(_PlacedLearner(self.placed, self.dtype, packs))
        try:
            loop.run(label, after_step)
        finally:  # reference cycles would hold the moments until the next collection
            loop.optimiser.state.clear()


class _PlacedLearner(Learner):
    """If it `packs`, it passes no padding, and a start that samples share only once."""

    def __init__(self, placed: PlacedModel, dtype: torch.dtype, packs: bool) -> None:
        super().__init__(placed.model, None, dtype)  # type: ignore[arg-type]
        self.placed, self.packs = placed, packs

    def _forward(self, batch: Batch) -> Any:
        with self.casting():
            return self.placed.runner(**inputs(batch.ids, self.device))

    def token_nll(self, batch: Batch) -> Tensor:
        if not self.packs:
            return super().token_nll(batch)
        placed, predicts = self.placed, batch.labels != IGNORED
        wanted = predicts.tolist()
        ends = (max(compress(range(len(own)), own), default=0) + 1 for own in wanted)
        sequences = [tuple(ids[:end]) for ids, end in zip(batch.ids.tolist(), ends, strict=True)]
        read, as_tree = partial(logits_at, placed.model), tree_is_cheaper(placed, sequences)
        with self.casting():
            logits, rows = one_pass(placed, sequences, wanted, read, as_tree)
        labels = batch.labels[predicts].to(self.device)
        return cross_entropy(widen(logits[rows]), labels, reduction="none")


@contextmanager
def all_weights(samples: Sequence[Sample], placed: PlacedModel) -> Iterator[None]:
    """Makes a frozen model trainable, in tensors of its own.

    Of the embeddings and the head, only the rows of the samples' tokens are trained, if those are
    few. In a small model the other rows are half of the weights, and the text says nothing of them.
    """
    model = placed.model
    table, head = model.get_input_embeddings(), model.get_output_embeddings()
    tokens = torch.tensor(sorted({token for sample in samples for token in sample.ids}))
    is_plain = isinstance(table, nn.Embedding) and type(head) is nn.Linear
    by_rows = is_plain and len(tokens) < FEW_TOKENS * head.out_features
    for weight in model.parameters():
        if not (by_rows and (weight is table.weight or weight is head.weight)):
            weight.data = weight.data.clone()
            weight.requires_grad_(True)
    if by_rows:
        with _rows_changed(table, head, tokens.to(placed.device)):
            yield
    else:
        yield


@contextmanager
def _rows_changed(table: nn.Module, head: nn.Module, tokens: Tensor) -> Iterator[None]:
    """Adds a trainable Δ [k, d] to the rows of k `tokens`. Tied matrices share theirs."""
    is_tied = table.weight is head.weight
    for layer in (table, head)[: 2 - is_tied]:
        layer.change = nn.Parameter(torch.zeros_like(layer.get_parameter("weight")[tokens]))
    of_table, of_head = (one.get_parameter("change") for one in (table, table if is_tied else head))
    scale = getattr(table, "embed_scale", 1)

    def embed(table: nn.Module, inputs: tuple[Tensor, ...], states: Tensor) -> Tensor:
        places = torch.searchsorted(tokens, inputs[0].contiguous()).clamp(max=len(tokens) - 1)
        changed = (tokens[places] == inputs[0])[..., None]
        return states + embedding(places, of_table) * changed * scale

    def predict(head: nn.Module, inputs: tuple[Tensor, ...], logits: Tensor) -> Tensor:
        return logits.index_add(-1, tokens, linear(inputs[0], of_head))

    with ExitStack() as stack:
        stack.enter_context(table.register_forward_hook(embed))
        stack.enter_context(head.register_forward_hook(predict))
        yield
