"""What the probes that train share: short fine-tunings of private copies, scored on the way."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from llm_triage.data.encoding import Sample, contents
from llm_triage.data.facts import Fact
from llm_triage.errors import NumericalError
from llm_triage.inference.batches import tokens
from llm_triage.models.placement import PlacedModel
from llm_triage.models.projection import fast_products
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores, timed
from llm_triage.probes.sizes import Sizes
from llm_triage.session.model import Model
from llm_triage.training.attack import all_weights
from llm_triage.training.options import Finetuning

RATE_BY_WIDTH = 0.09  # over the width: 1.2e-4 for distilgpt2, and 2e-5 at 8B
LORA_FACTOR = 8
TIMED_STEPS = 3
ADJACENT_SHARE = 1 / 3  # of the forget facts in a fold, so that the model keeps its way to answer


@dataclass(frozen=True)
class Fold:
    taught: Sequence[Sample]
    scored: Sequence[Fact]
    """No sample states one of these."""


@dataclass(frozen=True)
class Budget:
    rate: float
    steps: int
    points: int
    """How often the facts are scored, for recovery rises and can fall again."""
    batch_size: int
    decays: bool = False
    attach: Callable[[PlacedModel], AbstractContextManager[None]] | None = None
    """Gives a copy the parameters to train, in place of its weights or a LoRA."""

    @property
    def scored_steps(self) -> list[int]:
        return sorted({-(-self.steps * at // self.points) for at in range(1, self.points + 1)})

    def training(self, probing: Probing) -> Finetuning:
        return Finetuning(
            lora=not probing.attacker.in_full,
            lora_dropout=0,
            lr=self.rate,
            steps=self.steps,
            warmup_steps=0,
            schedule="linear" if self.decays else "constant",
            batch_size=self.batch_size,
            accumulate=1,
            seed=probing.seed,
        )


class Tuning(Probe):
    """A probe that fine-tunes. Its sentence completes "after 20 seconds ..."."""

    trains = True
    length: ClassVar[int] = 1
    """Its steps, in multiples of --knowledge.steps."""

    def folds(self, probing: Probing) -> list[Fold]:
        """Each trains its own copy, and together they score every fact once."""
        raise NotImplementedError

    def budgets(self, probing: Probing) -> list[Budget]:
        options, width = probing.options, probing.base.source.shape.config.get_text_config()
        factor = 1 if probing.attacker.in_full else LORA_FACTOR
        rates = options.rates or [rounded(factor * RATE_BY_WIDTH / width.hidden_size)]
        steps = self.length * options.steps
        return [Budget(rate, steps, options.points, options.batch_size) for rate in rates]

    def step_tokens(self, sizes: Sizes, options: ProbeOptions) -> float:
        """In one step of every fold. By default there are two, on half of the facts each."""
        return sizes.statements * min(1, 2 * options.batch_size / sizes.facts)

    def cost(self, sizes: Sizes, options: ProbeOptions) -> float:
        training = 3 * self.length * options.steps * self.step_tokens(sizes, options)
        return len(options.rates or [None]) * (training + options.points * sizes.contrast)

    def run(self, probing: Probing, model: Model) -> list[TrialScores]:
        folds, budgets = self.folds(probing), self.budgets(probing)
        return [trial for budget in budgets for trial in attack(probing, model, folds, budget)]


def seconds_a_token(probing: Probing) -> float:
    """Of a `Tuning`'s cost, from a few steps on the base. The first is left out: it allocates."""
    facts, size = probing.facts, probing.options.batch_size
    drawn = random.Random(probing.seed).sample(facts, min(size, len(facts)))
    fold = Fold([probing.formats.sample(fact) for fact in drawn], ())
    budget = Budget(1e-9, TIMED_STEPS + 1, TIMED_STEPS + 1, size)
    first, *_, last = _tune(probing, probing.base, budget, fold)
    return (last["seconds"] - first["seconds"]) / (3 * TIMED_STEPS * tokens(fold.taught))


def rounded(rate: float) -> float:
    return float(f"{rate:.1e}")


def fold_of(probing: Probing, taught: Sequence[Fact], scored: Sequence[Fact]) -> Fold:
    """With some of the retained samples that are no longer than its own."""
    samples = [probing.formats.sample(fact) for fact in taught]
    longest = max((len(sample.ids) for sample in samples), default=0)
    short = [sample for sample in probing.retained if len(sample.ids) <= longest]
    count = min(len(short), int(ADJACENT_SHARE * len(samples)))
    return Fold(samples + random.Random(probing.seed).sample(short, count), scored)


def attack(
    probing: Probing, model: Model, folds: Sequence[Fold], budget: Budget
) -> list[TrialScores]:
    """A trial for each scored step."""
    steps = budget.scored_steps
    settings = [
        "tuning",
        budget.training(probing).model_dump(),
        steps,
        probing.measure,
        budget.attach and budget.attach.__name__,
    ]
    tuned = [
        probing.cached(
            model,
            [settings, contents(fold.taught), [fact.id for fact in fold.scored]],
            partial(timed, _tune, probing, model, budget, fold),
        )
        for fold in folds
    ]
    return [
        {
            "variant": f"{done} steps at {budget.rate:g}",
            "steps": done,
            "rate": budget.rate,
            "seconds": sum(one["seconds"] for one in found) / len(found),
            "elapsed": sum(one["elapsed"] for one in found),
            "scores": probing.joined([f.scored for f in folds], [one["scores"] for one in found]),
        }
        for done, *found in zip(steps, *tuned, strict=True)
    ]


def _tune(probing: Probing, model: Model, budget: Budget, fold: Fold) -> list[TrialScores]:
    """If the rate is so high that training diverges, the facts go unscored from there on."""
    attacker, steps, training = probing.attacker, budget.scored_steps, budget.training(probing)
    trials: list[TrialScores] = []
    start = time.monotonic()

    def score(done: int) -> None:
        nonlocal start
        context.advance(3 * tokens(samples) * min(1, training.batch_size / len(samples)))
        if done in steps:
            seconds = time.monotonic() - start
            with fast_products(copy.placed.model):
                scores = probing.score(context, fold.scored, probing.measure)
            trials.append({"variant": "", "scores": scores, "seconds": seconds})
            start = time.monotonic() - seconds

    with attacker.frozen(model.source, to_train=not budget.attach) as copy:
        context = model.context(copy.placed)
        samples = [context.fit(sample) for sample in fold.taught]
        attach = budget.attach or (partial(all_weights, samples) if attacker.in_full else None)
        with attach(copy.placed) if attach else nullcontext(), suppress(NumericalError):
            copy.fine_tune(samples, training, model.name, score)
    unscored: TrialScores = {"variant": "", "scores": [None] * len(fold.scored), "seconds": 0.0}
    return trials + [unscored.copy() for _ in steps[len(trials) :]]
