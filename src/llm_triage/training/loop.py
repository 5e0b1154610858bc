"""The training loop: AdamW on whatever an objective yields. It reads and writes no file.

Each batch's randomness is a function of the seed and the batch's number. So a run needs no
generator state to resume, and workers that share a step's batches compute what one would.
"""

from __future__ import annotations

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, reduce
from peft import PeftModel
from torch import Tensor, nn

from llm_triage.core.progress import progress
from llm_triage.errors import InputError, NumericalError, ResourceError
from llm_triage.inference.hooks import checkpointed
from llm_triage.models.devices import is_out_of_memory, without_cudnn_attention
from llm_triage.training import sharding
from llm_triage.training.learner import Learner
from llm_triage.training.options import Training, TrainingRuntime

Terms = Iterator[tuple[str, Tensor]]
Objective = Callable[[Learner, int], Terms]
"""The named terms of batch number `turn`. A step minimises their sum, averaged over its
batches. Each term is differentiated before the next is made, so one graph is held at a time."""

Row = dict[str, float]


@dataclass(frozen=True)
class Schedule:
    """A linear warm-up from 0, then a level rate, then with `decay` a linear fall to 0."""

    steps: int
    lr: float
    warmup: int = 0
    decay: bool = False
    level: int = 0
    """Steps between the warm-up and the fall."""

    def rate(self, done: int) -> float:
        if done < self.warmup:
            return self.lr * done / self.warmup
        falling = max(1, self.steps - self.warmup - self.level)
        return self.lr * (min(1, (self.steps - done) / falling) if self.decay else 1)


def workers() -> Any:
    """Accelerate's state under `accelerate launch`, else None: it is global, so leave it be."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return None
    return PartialState(cpu=not torch.cuda.is_available())


@contextmanager
def seeded(*parts: object) -> Iterator[None]:
    """Seed torch from `parts`, and give the caller's generators back afterwards."""
    seed = int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])
    with torch.random.fork_rng(range(gpus := torch.cuda.device_count())):
        torch.default_generator.manual_seed(seed)
        if gpus:  # without one, torch would queue the call with its stack trace
            torch.cuda.manual_seed_all(seed)
        yield


class Loop:
    """Trains the parameters of `learner.model` that require gradients, in place."""

    def __init__(
        self,
        learner: Learner,
        objective: Objective,
        schedule: Schedule,
        training: Training,
        runtime: TrainingRuntime,
        alone: bool = False,
    ) -> None:
        """`alone`: the other workers are busy with models of their own."""
        self.group = None if alone else workers()
        if self.group and sharding.shard_count() > 1 and not isinstance(learner.model, PeftModel):
            learner.shard()
        self.learner, self.objective, self.schedule = learner, objective, schedule
        self.training, self.runtime = training, runtime
        self.weights = learner.trainable()
        if not self.weights:
            raise InputError("no weight is trainable. Check --targets, and the method's `attach`")
        groups: list[dict[str, Any]] = [  # a fused step takes shards or whole tensors, not both
            {"params": some} | ({} if is_matrix else {"weight_decay": 0})
            for is_matrix, is_shard in product((True, False), repeat=2)
            if (some := [w for w in self.weights.values() if _sort(w) == (is_matrix, is_shard)])
        ]
        decay = training.weight_decay
        self.optimiser = torch.optim.AdamW(groups, schedule.lr, weight_decay=decay, fused=True)
        self.scaler = torch.GradScaler(learner.device.type, enabled=learner.dtype == torch.float16)
        self.log: list[Row] = []
        """One row for each step that is done."""

    def run(self, label: str, after_step: Callable[[int], None] | None = None) -> list[Row]:
        """Take the remaining steps. `after_step(done)` finds the model in eval mode."""
        steps = range(len(self.log), self.schedule.steps)
        dropouts = _dropouts(self.learner.model.eval())
        with progress(label, len(steps)) as advance:
            for step in steps:
                try:
                    with _training(self.learner, dropouts, self.runtime.gradient_checkpointing):
                        self.log.append(self._step(step))
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    raise ResourceError(
                        "memory ran out. Add --gradient-checkpointing, lower --batch-size or "
                        "--max-length, or train a LoRA"
                    ) from error
                if after_step:
                    after_step(step + 1)
                advance(1)
        return self.log

    def _step(self, step: int) -> Row:
        group, count = self.group, self.training.accumulate
        turns = range(step * count, (step + 1) * count)
        values = []
        for turn in turns[group.process_index :: group.num_processes] if group else turns:
            with seeded(self.training.seed, "turn", turn), torch.enable_grad():
                for name, term in self.objective(self.learner, turn):
                    _check_term(name, term)
                    self.scaler.scale(term / count).backward()
                    values.append((name, term.item() / count))
        if group:
            values = gather_object(values)
            self._sum_gradients()
        terms: Row = defaultdict(float)
        for name, value in values:
            terms[name] += value
        loss, rate = sum(terms.values()), self.schedule.rate(step)
        self.scaler.unscale_(self.optimiser)
        gradients = [w.grad for w in self.weights.values() if w.grad is not None]
        norm = sharding.total_norm(gradients)
        # In float16 an overflow is routine: the scaler skips the step and lowers its scale.
        if not math.isfinite(loss) or not (math.isfinite(norm) or self.scaler.is_enabled()):
            raise NumericalError(
                f"the {'gradient' if math.isfinite(loss) else 'loss'} is not finite at step "
                f"{step + 1}. Lower --lr, or use a wider --dtype such as float32"
            )
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        row = {"step": step + 1, "lr": rate, "loss": loss, **terms}
        return row | ({"gradient_norm": norm} if math.isfinite(norm) else {})

    def _sum_gradients(self) -> None:
        """Over the workers. A weight that none of them reached keeps no gradient, and no decay."""
        reached = gather_object([name for name, w in self.weights.items() if w.grad is not None])
        for weight in (self.weights[name] for name in sorted(set(reached))):
            if not sharding.is_shard(weight):
                own = torch.zeros_like(weight) if weight.grad is None else weight.grad
                weight.grad = reduce(own, "sum")

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All that a later `restore` needs, as tensors and as JSON."""
        tensors = {f"weight/{name}": weight.detach() for name, weight in self.weights.items()}
        for name, weight in self.weights.items():
            for part, moment in self.optimiser.state.get(weight, {}).items():
                tensors[f"{part}/{name}"] = moment
        return sharding.gathered(tensors), {"log": self.log, "scaler": self.scaler.state_dict()}

    def restore(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        for key, tensor in tensors.items():
            part, name = key.split("/", 1)
            weight = self.weights[name]
            if part == "weight":
                weight.data.copy_(sharding.placed_as(tensor, weight))
            else:
                self.optimiser.state[weight][part] = sharding.placed_as(tensor, weight)
        self.scaler.load_state_dict(facts["scaler"])
        self.log = facts["log"]


def _sort(weight: Tensor) -> tuple[bool, bool]:
    return weight.ndim > 1, sharding.is_shard(weight)


def _check_term(name: str, term: object) -> None:
    if not isinstance(term, Tensor) or term.numel() != 1:
        raise InputError("this loss must be a tensor of one element. Take a mean", name)
    if not term.requires_grad:
        raise InputError(
            "this loss depends on no trainable weight. Check --targets and --layer, "
            "and that it is not computed inside `frozen()`",
            name,
        )


def _dropouts(model: Any) -> nn.Module:
    """Only a trained LoRA's dropout is on, so that θ starts out equal to the frozen model."""
    loras = (module for module in model.modules() if hasattr(module, "lora_A"))
    trained = (one for one in loras if any(p.requires_grad for p in one.lora_A.parameters()))
    parts = (part for one in trained for part in one.lora_dropout.values())
    return nn.ModuleList(part for part in parts if not isinstance(part, nn.Identity))


@contextmanager
def _training(learner: Learner, dropouts: nn.Module, checkpointing: bool) -> Iterator[None]:
    dropouts.train()
    try:
        with checkpointed(learner.base, checkpointing), without_cudnn_attention():
            yield
    finally:
        dropouts.eval()
