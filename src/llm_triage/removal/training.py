"""One attempt: `fisher-noise`, on the user's text and on the model's own."""

from __future__ import annotations

import json
import math
import random
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

from llm_triage.core.files import write_text
from llm_triage.core.progress import progress
from llm_triage.core.settings import Reading
from llm_triage.data.corpus import Document
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.errors import InputError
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
from llm_triage.training.methods.fisher_noise import FisherNoise
from llm_triage.training.options import Tuning
from llm_triage.training.run import StartingModel
from llm_triage.training.texts import in_every_wording, sampler
from llm_triage.training.unlearn import train

FEWEST_TOKENS, MOST_TOKENS, MOST_SAMPLES = 256, 2048, 96
WRITING_TOKENS, MOST_REPEATS, CHATS_APART = 4096, 8, 4
SMALL = 10_000_000  # weights
OWN, NEIGHBOURS = "own text", "neighbours"


def _first_sentence(text: str) -> str:
    return "".join(text.partition(".")[:2])


class Removing(FisherNoise):
    """Every step has a batch of the model's free text, and one of neighbours."""

    name = "remove"

    def __init__(self, is_small: bool = False) -> None:
        if is_small:  # it needs all of its weights to learn the neighbours again
            self._guessing_weight = 0.02

    def protected(self, setup: Setup) -> list[Feed]:
        """Not the neighbours: they are held in the same weights as the facts."""
        own = [topic.retain for topic in setup.topics if topic.retain and topic.name == OWN]
        return own or super().protected(setup)

    def terms(self, learner: Learner, setup: Setup, turn: int) -> Terms:
        yield "forget", self.overwriting(learner, setup, turn)
        width = learner.base.config.get_text_config().hidden_size
        tokens = min(MOST_TOKENS, max(FEWEST_TOKENS, 1.5 * width))
        for feed in (topic.retain for topic in setup.topics if topic.retain):
            length = fmean(len(sample.ids) for sample in feed.head(MOST_SAMPLES))
            size = min(MOST_SAMPLES, math.ceil(tokens / length))
            yield "retain", self.retain_loss(learner, feed.batch(turn, size))


@dataclass
class Trainer:
    start: StartingModel
    examiner: Examiner
    kept: Part
    reading: Reading

    def __post_init__(self) -> None:
        self.is_small = self.start.shape.num_parameters() < SMALL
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
            asked = [_first_sentence(text) for text in texts[::CHATS_APART]]
            chats = writer.replies(asked) if formats.has_template and asked else []
        written = {"texts": texts, "chats": chats, "facts": list(map(asdict, facts))}
        write_text(file, json.dumps(written))

    def to_keep(self, file: Path) -> dict[str, list[Sample]]:
        """The model's own samples come without their text, which keeps them out of the record of
        what was seen. Nobody chose them, so the held-back neighbours remain a fair sample of all
        that were not listed."""
        written = json.loads(file.read_bytes()) if file.exists() else defaultdict(list)
        documents = (Document("", self._cut(text)) for text in written["texts"])
        texts = [sample for document in documents for sample in self.encoder.samples(document)]
        if written["chats"]:
            reading = self.reading.model_copy(update={"chat_template": True})
            prompter = Prompter(self.start.encoder(reading), reading)
            texts += [prompter.answer(*turns) for turns in written["chats"]]
        facts = [
            self.sample(Fact(**fact | {"answer": self._cut(fact["answer"]).rstrip(".")}))
            for fact in written["facts"]
            if self._cut(fact["answer"]).rstrip(".")
        ]
        texts, facts = ([replace(s, text="", document="") for s in own] for own in (texts, facts))
        repeats = max(1, len(facts) // 2 // max(1, len(self.given)))  # a third or more is given
        return {OWN: texts, NEIGHBOURS: facts + self.given * min(MOST_REPEATS, repeats)}

    def _cut(self, text: str) -> str:
        """A small model rambles after one sentence, and lets facts slip."""
        return _first_sentence(text) if self.is_small else text

    def train(self, recipe: Recipe, kept: dict[str, list[Sample]], out: Path) -> Path:
        training = self.start.training.model_copy(update={"steps": recipe.steps})
        method = choose(Removing(self.is_small), Tuning(lr=recipe.lr, damage=recipe.damage))
        folder = RunFolder(out, describe(method) | training.model_dump())
        chance, facts = random.Random(training.seed), self.examiner.facts
        sample = sampler(self.encoder, self.reading, self.examiner.formats)
        topics = [
            TopicFeeds(name, Feed(map(sample, facts)), Feed(chance.sample(some, len(some))))
            for name, some in kept.items()
            if some
        ]
        # So that all that the steps will read is read ahead, and recorded.
        size = MOST_SAMPLES * len(topics)
        setup = Setup(
            Topics(topics, size), self.encoder, training, self.start.runtime, lambda: facts, sample
        )
        method.check(Learner(self.start.shape, self.start.tokenizer), setup)
        return train(method, self.start, setup, folder, [])
