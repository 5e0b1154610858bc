"""One attempt: `overwrite` or `undo`, on the user's text and on the model's own."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

from torch import Tensor

from llm_triage.core.files import write_text
from llm_triage.core.progress import progress
from llm_triage.core.settings import Reading
from llm_triage.data.corpus import Document
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.errors import InputError
from llm_triage.inference.batches import Batch
from llm_triage.inference.formats import Formats
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.models.placement import PlacedModel
from llm_triage.removal.examiners import Examiner
from llm_triage.removal.neighbours import Part
from llm_triage.removal.record import Recipe
from llm_triage.removal.writing import TEXT_TOKENS, Writer
from llm_triage.training.batches import Feed, TopicFeeds, Topics
from llm_triage.training.folder import RunFolder
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Terms
from llm_triage.training.methods.base import Setup
from llm_triage.training.methods.choice import choose, describe
from llm_triage.training.methods.overwrite import Overwrite
from llm_triage.training.options import Tuning
from llm_triage.training.run import StartingModel
from llm_triage.training.texts import in_every_wording, sampler
from llm_triage.training.unlearn import train

SHORT = 20  # tokens: longer samples go in batches of their own, to spare padding
BATCH_TOKENS, MOST_SAMPLES = 384, 48
WRITING_TOKENS, MOST_REPEATS = 2048, 8


def _first_sentence(text: str) -> str:
    return "".join(text.partition(".")[:2])


class Removing(Overwrite):
    """Every step has a batch of short samples to keep, and one of long."""

    name = "remove"
    alpha = 4.0

    @property
    def needs_start(self) -> bool:
        return self.shrink < 1

    def retain_loss(self, learner: Learner, batch: Batch) -> Tensor:
        """From pure noise it learns the text alone. The starting model's runners-up on other text
        would bring a third of the facts back."""
        if self.needs_start:
            return super().retain_loss(learner, batch)
        return learner.cross_entropy(batch)

    def terms(self, learner: Learner, setup: Setup, turn: int) -> Terms:
        if not self.shrink:
            yield "forget", self.forget_loss(learner, self.lesson(setup, turn))
        for feed in (topic.retain for topic in setup.topics if topic.retain):
            length = fmean(len(sample.ids) for sample in feed.head(MOST_SAMPLES))
            size = min(MOST_SAMPLES, math.ceil(BATCH_TOKENS / length))
            yield "retain", self.retain_loss(learner, feed.batch(turn, size))


@dataclass
class Trainer:
    start: StartingModel
    examiner: Examiner
    kept: Part
    reading: Reading

    def __post_init__(self) -> None:
        self.encoder = self.start.encoder(self.reading)
        self.sample = sampler(self.encoder, self.reading)
        self.given = [*map(self.sample, in_every_wording(self.kept.facts))]
        self.given += [
            s for document in self.kept.documents for s in self.encoder.samples(document)
        ]
        if not self.given and not self.examiner.options.own_text:
            raise InputError("there is no text to keep the model on. Give --retain, or --own-text")

    def write(self, file: Path) -> None:
        """Have the model write its own text, once."""
        examiner, options = self.examiner, self.examiner.options
        if file.exists() or not options.own_text:
            return
        model, prompter = self.start.copy().eval(), Prompter(self.encoder, self.reading)
        placed = PlacedModel(model, model, 0, [], model.device, model.dtype)
        with progress(
            "Writing the model's own text", 3 * TEXT_TOKENS * options.own_text
        ) as advance:
            context = EvalContext(placed, prompter, WRITING_TOKENS, advance)
            formats = Formats(prompter, self.reading)
            writer = Writer(context, formats, examiner.facts, examiner.forbidden, options.own_seed)
            texts, facts = writer.write(options.own_text)
        write_text(file, json.dumps({"texts": texts, "facts": list(map(asdict, facts))}))

    def own_samples(self, file: Path, recipe: Recipe) -> list[Sample]:
        """Without their text, which keeps them out of the record of what was seen: nobody chose
        them, so the held-back neighbours remain a fair sample of all that were not listed."""
        written = json.loads(file.read_bytes()) if file.exists() else {"texts": [], "facts": []}
        texts, facts = written["texts"], [Fact(**fact) for fact in written["facts"]]
        if recipe.shrink == 1:  # a small model rambles after one sentence, and lets facts slip
            texts = [_first_sentence(text) for text in texts]
            facts = [replace(fact, answer=_first_sentence(fact.answer)) for fact in facts]
        samples = [s for text in texts for s in self.encoder.samples(Document("", text))]
        repeats = min(MOST_REPEATS, max(1, round(len(texts) / max(1, len(facts)))))
        samples += [*map(self.sample, facts)] * repeats
        return [replace(sample, text="", document="") for sample in samples]

    def train(self, recipe: Recipe, own: Sequence[Sample], out: Path) -> Path:
        training = self.start.training.model_copy(update={"steps": recipe.steps})
        method = choose(Removing, Tuning(lr=recipe.lr, shrink=recipe.shrink))
        folder = RunFolder(out, describe(method) | training.model_dump())
        chance, facts = random.Random(training.seed), self.examiner.facts
        sample = sampler(self.encoder, self.reading, self.examiner.formats)
        topics = []
        for short in (True, False):
            given, written = (
                [s for s in some if (len(s.ids) <= SHORT) == short] for some in (self.given, own)
            )
            # The user's text makes up about a fifth or more.
            mixed = written + given * max(1, round(len(written) / 4 / max(1, len(given))))
            chance.shuffle(mixed)
            topics += [TopicFeeds("", Feed(map(sample, facts)), Feed(mixed))] * bool(mixed)
        # So that all that the steps will read is read ahead, and recorded.
        size = MOST_SAMPLES * len(topics)
        setup = Setup(
            Topics(topics, size), self.encoder, training, self.start.runtime, lambda: facts, sample
        )
        method.check(Learner(self.start.shape, self.start.tokenizer), setup)
        return train(method, self.start, setup, folder, [])
