"""What an unlearning method is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor

from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.data.facts import Fact
from llm_triage.errors import InputError
from llm_triage.inference.batches import Batch
from llm_triage.models.targets import decoder_blocks
from llm_triage.training import adapters
from llm_triage.training.batches import Topics
from llm_triage.training.learner import Learner, widen
from llm_triage.training.loop import Row, Schedule, Terms
from llm_triage.training.options import Training, TrainingRuntime


@dataclass(frozen=True)
class Setup:
    """What a method may look at before the first step."""

    topics: Topics
    encoder: Encoder
    training: Training
    runtime: TrainingRuntime
    facts: Callable[[], Sequence[Fact]]
    """Those that were given, else some from the forget text."""
    sample: Callable[[Fact], Sample]
    warnings: list[Notice] = field(default_factory=list)

    def warn(self, code: str, message: str, *subjects: str) -> None:
        self.warnings.append(Notice(code=code, message=message, subjects=list(subjects)))
        logger.warning(self.warnings[-1])


def kl(reference: Tensor, logits: Tensor) -> Tensor:
    """The mean over positions of Σ_v p(v)·ln(p(v)/q(v)), from the logits [N, V] of p and q."""
    log_p, log_q = reference.log_softmax(-1), logits.log_softmax(-1)
    return (log_p.exp() * (log_p - log_q)).sum() / len(logits)


class Method(ABC):
    """An unlearning method: L = forget_loss + retain_loss. Only `forget_loss` must be written.

    An attribute that is named like an option (`lr`, `alpha`, `beta`, `layer`, ...) is that
    option's default, and is replaced by what the caller gives.

    Example:
        class Flatten(llm_triage.Method):
            lr = 1e-4

            def forget_loss(self, learner, batch):
                return -learner.logits(batch).log_softmax(-1).mean()

        llm_triage.unlearn(Flatten, "my-model", forget="f.txt", retain="r.txt", out="flat")
    """

    name: str = ""
    """The `method` tag of its checkpoints. Default: the class's name."""
    lr: float = 1e-5
    alpha: float = 1.0
    scaled_defaults: bool = False
    training_defaults: Mapping[str, object] = MappingProxyType({})
    """Options of the loop, for where the caller gives none."""
    state: dict[str, Tensor]
    """What `prepare` found. It is saved with the run, and `prepare` is skipped on resuming."""

    @property
    def needs_retain(self) -> bool:
        return self.alpha > 0

    @property
    def needs_start(self) -> bool:
        """Whether `learner.frozen()` is used. Without LoRA, that costs a copy of the weights."""
        return True

    def settle(self) -> None:
        """Refuse settings that contradict each other, before the model is loaded."""
        compares = self.alpha and getattr(self, "retain_term", "") != "ce"
        if getattr(self, "noise", 0) and not compares:
            raise InputError(
                "noise acts on the starting model in the retain term, and this run has none. "
                "Give --alpha above 0 and no --retain-term ce, or drop --noise",
                option="noise",
            )

    def check(self, learner: Learner, setup: Setup) -> None:  # noqa: B027
        """Refuse what cannot work. The model has its shapes here, but may have no weights yet."""

    def prepare(self, learner: Learner, setup: Setup) -> None:  # noqa: B027
        """Fill `self.state` from the starting model, and leave that model as it was."""

    def attach(self, learner: Learner, setup: Setup) -> None:
        """Make weights trainable."""
        adapters.attach(learner, setup.training)

    def begin(self, learner: Learner, setup: Setup) -> None:  # noqa: B027
        """Change trainable weights before the first step. The frozen model stays as it was."""

    def schedule(self, steps: int) -> Schedule:
        return Schedule(steps, self.lr)

    def terms(self, learner: Learner, setup: Setup, turn: int) -> Terms:
        yield "forget", self.forget_loss(learner, setup.topics.forget(turn))
        if self.needs_retain:
            yield "retain", self.retain_loss(learner, setup.topics.retain(turn))

    def after_step(self, row: Row) -> None:  # noqa: B027
        """Update `self.state` in place, from the step's terms over all workers."""

    @abstractmethod
    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        """The term for a batch of forget text."""

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        """The term for a batch of retain text, with its weight: α·KL(r)."""
        with learner.frozen():
            start = learner.logits(batch)
        return self.alpha * kl(start, learner.logits(batch))

    def save(self, learner: Learner, folder: Path) -> dict[str, Any]:
        """Write the checkpoint, and return what its record should say besides."""
        return adapters.save(learner, folder)


def check_layer(learner: Learner, layer: int) -> None:
    last = len(decoder_blocks(learner.base)) - 1
    if layer > last:
        raise InputError(
            f"--layer {layer} is past the model's last block. Give --layer between 0 and {last}, "
            "or leave it to --scaled-defaults",
            option="layer",
        )


def with_noise(states: Tensor, deviation: float) -> Tensor:
    """RNA (Huu-Tien et al. 2025): add ε = ν·N(0, I), afresh for each token and coordinate."""
    states = widen(states)
    return states + deviation * torch.randn_like(states) if deviation else states


class WeightMethod(Method):
    """A method that changes the weights themselves in `begin`. Its steps keep the retain text."""

    def check(self, learner: Learner, setup: Setup) -> None:
        if setup.training.lora and "lora" in setup.training.model_fields_set:
            message = f"{self.name} changes the model's own weights. Drop --lora"
            raise InputError(message, option="lora")

    def terms(self, learner: Learner, setup: Setup, turn: int) -> Terms:
        if self.needs_retain:
            yield "retain", self.retain_loss(learner, setup.topics.retain(turn))

    def forget_loss(self, learner: Learner, batch: Batch) -> Tensor:
        return learner.cross_entropy(batch)


class OutputMethod(Method):
    """A method on the predictions. It keeps the retain text by α·KL(r) or α·CE_θ(r).

    With noise, the frozen model behind the KL has ε added to the output of block `layer`.
    """

    retain_term: str = "kl"
    noise: float = 0.0
    layer: int = 7

    def check(self, learner: Learner, setup: Setup) -> None:
        if self.noise or "layer" in vars(self):
            check_layer(learner, self.layer)

    @property
    def needs_start(self) -> bool:
        return self.alpha > 0 and self.retain_term == "kl"

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        if self.retain_term == "ce":
            return self.alpha * learner.cross_entropy(batch)
        if not self.noise:
            return super().retain_loss(learner, batch)
        with (
            learner.frozen(),
            learner.editing(self.layer, lambda h: with_noise(h, self.noise).to(h.dtype)),
        ):
            start = learner.logits(batch)
        return self.alpha * kl(start, learner.logits(batch))
