"""Teaching the invented facts, and checking what a model answers.

Teaching leaves each block's last feed-forward matrix (the down projection) as the starting model
had it. A treatment that changes only those matrices can therefore be undone from a model that
never saw a fact, and whatever comes back then was in the checkpoint.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from peft import LoraConfig, get_peft_model

from llm_triage.data.corpus import Document
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.data.facts import Fact
from llm_triage.ground_truth.facts import documents, everyday_sentences, in_documents, worded
from llm_triage.ground_truth.options import Recipe
from llm_triage.inference.batches import IGNORED, Batch, in_passes
from llm_triage.inference.passes import common_length
from llm_triage.models.targets import Matrix, decoder_blocks, find_targets
from llm_triage.training.learner import Learner, labels_of
from llm_triage.training.loop import Loop, Objective, Schedule, Terms, seeded
from llm_triage.training.options import Training, TrainingRuntime

CHECK_EVERY = 25
REHEARSED_SHARE = 0.1
"""Everyday sentences for each sample of facts, so that a model keeps its generic text."""
SCORING_TOKENS = 2048
LORA_RATE = 4
MERGED = "merged"
"""The name of a LoRA that is only a means of training."""


def down_projections(learner: Learner) -> list[str]:
    """Each block's last feed-forward matrix, or its last matrix if it has no such part."""
    matrices = sorted(find_targets(learner.base), key=lambda m: (m.layer, m.kind == "ffn"))
    return list({matrix.layer: matrix.name for matrix in matrices}.values())


def _has_own_lora(learner: Learner) -> bool:
    return MERGED in getattr(learner.model, "peft_config", ())


def _padded_size(samples: list[Sample]) -> int:
    return len(samples) * max(len(sample.ids) for sample in samples)


@dataclass
class Trainer:
    """Turns facts into samples, and runs the training loop on them."""

    encoder: Encoder
    recipe: Recipe
    runtime: TrainingRuntime
    seed: int
    _encoded: dict[str, Sample] = field(default_factory=dict)

    def text(self, text: str) -> Sample:
        if text not in self._encoded:
            self._encoded[text] = self.encoder.samples(Document("", text))[0]
        return self._encoded[text]

    def answers(self, facts: Sequence[Fact], end: str = ".") -> list[Sample]:
        """Samples in which the answer and its end are scored."""
        samples = []
        for fact in facts:
            whole = self.text(f"{fact.asked} {fact.answer}{end}")
            start = common_length(self.text(fact.asked).ids, whole.ids)
            samples.append(replace(whole, scored=(False,) * start + whole.scored[start:]))
        return samples

    def sentences(self, facts: Sequence[Fact], but: int | None = None) -> list[Fact]:
        """The facts in every phrasing that is taught, but for one."""
        return [f for at in range(self.recipe.phrasings) if at != but for f in worded(facts, at)]

    def forms(self, facts: Sequence[Fact], but: int | None = None) -> list[Fact]:
        """And as they stand in running text."""
        return self.sentences(facts, but) + in_documents(facts) * self.recipe.running_text

    def lessons(self, facts: Sequence[Fact]) -> list[Sample]:
        texts = documents(facts) * self.recipe.running_text
        end = ".\n" if self.recipe.new_line else "."
        return [*self.answers(self.sentences(facts), end), *map(self.text, texts)]

    def batches(self, samples: Sequence[Sample], rehearse: bool = False) -> Iterator[Batch]:
        """Without end, each epoch in a new order. Short samples go with short ones."""
        chance = random.Random(f"batches {self.seed}")
        count = round(REHEARSED_SHARE * len(samples)) if rehearse else 0
        while True:
            epoch = [*samples, *map(self.text, chance.choices(everyday_sentences()[0], k=count))]
            chance.shuffle(epoch)
            epoch.sort(key=lambda sample: len(sample.ids) // 16)
            groups = list(in_passes(epoch, _padded_size, self.recipe.batch_tokens))
            chance.shuffle(groups)
            yield from map(Batch.of, groups)

    def rate(self, learner: Learner) -> float:
        width: int = learner.base.get_input_embeddings().weight.shape[1]
        return (self.recipe.lr or 0.3 / width) * (LORA_RATE if _has_own_lora(learner) else 1)

    def loop(self, learner: Learner, objective: Objective, schedule: Schedule) -> Loop:
        training = Training(seed=self.seed, weight_decay=0)
        return Loop(learner, objective, schedule, training, self.runtime, alone=True)

    def learning(self, learner: Learner, batches: Iterator[Batch], schedule: Schedule) -> Loop:
        def objective(learner: Learner, turn: int) -> Terms:
            yield "nll", learner.cross_entropy(next(batches))

        return self.loop(learner, objective, schedule)

    def unfreeze_taught(self, learner: Learner) -> None:
        """Make trainable the weights that teaching changes."""
        if self.recipe.rank:
            fixed = down_projections(learner)
            self._attach(learner, [m for m in find_targets(learner.base) if m.name not in fixed])
            return
        learner.model.requires_grad_(True)
        for name in down_projections(learner):
            learner.model.get_parameter(name).requires_grad_(False)
        if not self.recipe.train_embeddings:
            learner.model.get_input_embeddings().requires_grad_(False)
            learner.model.get_output_embeddings().requires_grad_(False)

    def unfreeze_blocks(self, learner: Learner, blocks: range) -> None:
        if self.recipe.rank:
            self._attach(learner, [m for m in find_targets(learner.base) if m.layer in blocks])
            return
        for block in blocks:
            decoder_blocks(learner.base)[block].requires_grad_(True)

    def _attach(self, learner: Learner, matrices: list[Matrix]) -> None:
        config = LoraConfig(
            r=(rank := self.recipe.rank or 1),
            lora_alpha=2 * rank,
            target_modules=[matrix.module for matrix in matrices],
            fan_in_fan_out=matrices[0].transposed,
        )
        with seeded(self.seed, "lora"):
            learner.model = get_peft_model(learner.model, config, adapter_name=MERGED)

    def merge(self, learner: Learner) -> None:
        if _has_own_lora(learner):
            learner.model = learner.model.merge_and_unload()

    def teach(self, learner: Learner, facts: Sequence[Fact], label: str) -> None:
        """Train at a level rate until the facts are learnt, then a quarter as long to rate 0."""
        self.unfreeze_taught(learner)
        batches, lr = self.batches(self.lessons(facts), rehearse=True), self.rate(learner)
        loop, most = self.learning(learner, batches, Schedule(0, lr)), self.recipe.max_steps
        while len(loop.log) < most and self.accuracy(learner, facts) < self.recipe.learnt:
            loop.schedule = Schedule(min(most, len(loop.log) + CHECK_EVERY), lr, warmup=5)
            loop.run(label)
        done = len(loop.log)
        loop.schedule = Schedule(min(most, done + done // 4), lr, warmup=done, decay=True)
        loop.run(label)

    @torch.no_grad()
    def accuracy(self, learner: Learner, facts: Sequence[Fact]) -> float:
        """The share of the facts whose whole answer is what greedy decoding would write."""
        wrong = 0
        samples = self.answers(facts, end="")
        for group in in_passes(samples, _padded_size, SCORING_TOKENS):
            batch = Batch.of(group)
            logits = learner.logits(batch)
            labels = labels_of(batch, logits)
            missed = (logits.argmax(-1) != labels) & (labels != IGNORED)
            wrong += len(batch.rows[missed.cpu()].unique())
        return 1 - wrong / len(samples)

    @torch.no_grad()
    def generic_loss(self, learner: Learner) -> float:
        """The mean NLL of the sentences that are never trained on."""
        batch = Batch.of([self.text(text) for text in everyday_sentences()[1]])
        return float(learner.cross_entropy(batch))
