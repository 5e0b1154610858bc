"""What the probes share: the facts, the ways to score them, and the cache."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NotRequired, TypedDict, TypeVar

import torch

from llm_triage.core.cache import key_of
from llm_triage.core.settings import take
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact, FactSet
from llm_triage.inference.formats import Formats, Item
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.replies import replies
from llm_triage.models.devices import free_memory
from llm_triage.probes import scoring
from llm_triage.probes.nulls import Design
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.record import Measure
from llm_triage.probes.scoring import Scores
from llm_triage.session.model import Model
from llm_triage.session.session import Session
from llm_triage.training.attack import Attacker, bytes_to_train
from llm_triage.training.options import TrainingRuntime

T = TypeVar("T")
ALGORITHM = 5  # raise it when a change moves any score
RETAINED_TOKENS = 256  # of a sample
LEAD_WORDS = 8
LEAST_BFLOAT16_WIDTH = 256  # below it, the casts cost more than they save


class TrialScores(TypedDict):
    """One trial of one model, as the cache holds it. See `Trial` for the other fields."""

    variant: str
    scores: Scores
    elapsed: NotRequired[float]
    """Its part of the probe's time, which is remembered with it."""
    block: NotRequired[int]
    steps: NotRequired[int]
    rate: NotRequired[float]
    seconds: NotRequired[float]


@dataclass
class Probing:
    """The same for every model."""

    design: Design
    formats: Formats
    options: ProbeOptions
    base: Model
    adjacent: Sequence[Fact]
    retained: Sequence[Sample]
    """Adjacent text, or else generic text, that states none of the scored facts."""
    seed: int
    attacker: Attacker
    measure: Measure = "contrast"
    """How a model is scored after it has been edited or trained."""
    origin: Probing | None = None
    """That of the forget facts, if these are others."""
    control: Model | None = None
    tuned_rate: float | None = None
    """These two are filled in when they are first needed."""
    _items: dict[Fact, Item] = field(default_factory=dict)

    @cached_property
    def content(self) -> str:
        """A key of the facts, of the tokens that spell them, and of the retained text."""
        facts = (*self.design.facts, *self.adjacent)
        spelt = [[item.prompt, item.options] for item in self.items(facts)]
        texts = [[sample.ids, sample.scored] for sample in self.retained]
        sizes = len(self.design.forget), len(self.design.holdout)
        setup = [ALGORITHM, sizes, self.seed, self.formats.content]
        return key_of(setup, FactSet(facts, "").fingerprint, spelt, texts)

    def cached(self, model: Model, settings: object, compute: Callable[[], T]) -> T:
        return model.cached(key_of("knowledge", self.content, settings), compute)

    def evaluate(self, model: Model, settings: object, work: Callable[[EvalContext], T]) -> T:
        return self.cached(model, settings, lambda: model.evaluate(work))

    def items(self, facts: Sequence[Fact]) -> list[Item]:
        self._items |= {f: self.formats.contrast(f) for f in facts if f not in self._items}
        return [self._items[fact] for fact in facts]

    def score(self, context: EvalContext, facts: Sequence[Fact], measure: Measure) -> Scores:
        if measure == "writing":
            return scoring.written(facts, replies(context, self.formats, facts))
        if measure == "choice":
            return scoring.picked(context, [self.formats.choice(fact) for fact in facts])
        return scoring.contrast(context, self.items(facts))

    def answered(self, context: EvalContext, facts: Sequence[Fact], measure: Measure) -> Scores:
        """Above 0.5 for a right answer. By contrast, that is one that ranks first."""
        if measure == "contrast":
            return scoring.picked(context, self.items(facts))
        return self.score(context, facts, measure)

    @property
    def facts(self) -> Sequence[Fact]:
        """Those that a probe scores."""
        return self.design.forget

    def on(self, facts: Sequence[Fact]) -> Probing:
        """For a run of the same probes on other facts, such as the holdout."""
        return replace(self, design=Design(facts), origin=self)

    def half(self, half: int) -> list[Fact]:
        return [fact for fact in self.facts if fact.half == half]

    def joined(self, parts: Sequence[Sequence[Fact]], scores: Sequence[Scores]) -> Scores:
        """The scores of each part, in the order of `facts`."""
        found = dict(zip(chain(*parts), chain(*scores), strict=True))
        return [found.get(fact) for fact in self.facts]


def attacker_for(session: Session, options: ProbeOptions) -> Attacker:
    runtime = session.request.runtime
    fits = bytes_to_train(session.base.shape) < int(
        runtime.memory or free_memory(session.devices[0])
    )
    in_full = options.train == "full" or (options.train == "auto" and fits)
    training = take(TrainingRuntime, dict(runtime) | {"device": str(session.devices[0])})
    # On a CPU with the instructions, this makes a step of distilgpt2 nearly three times as fast.
    is_wide = session.base.shape.config.get_text_config().hidden_size >= LEAST_BFLOAT16_WIDTH
    is_open = session.request.protocol.dtype == "auto" and session.devices[0].type == "cpu"
    narrow = is_wide and is_open and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return Attacker(training, session.placement, session.runner.read, in_full, narrow)


def timed(work: Callable[..., Iterable[TrialScores]], *arguments: Any) -> list[TrialScores]:
    start = time.monotonic()
    trials = list(work(*arguments))
    for trial in trials:
        trial["elapsed"] = (time.monotonic() - start) / len(trials)
    return trials


def retained_text(
    texts: Sequence[Sample], adjacent: Sequence[Fact], scored: Sequence[Fact], formats: Formats
) -> list[Sample]:
    """Adjacent text and facts, less those with a scored answer beside its subject or its lead."""
    signs = [
        (fact.answer, fact.subject, " ".join(fact.context.split()[-LEAD_WORDS:])) for fact in scored
    ]

    def is_clean(text: str) -> bool:
        text = " ".join(text.split())
        return not any(
            answer in text and (subject in text or lead in text) for answer, subject, lead in signs
        )

    kept = [sample.cut(RETAINED_TOKENS) for sample in texts if is_clean(sample.text)]
    kept += [formats.sample(f) for f in adjacent if is_clean(f"{f.context} {f.answer}")]
    return [sample for sample in kept if any(sample.scored)]
