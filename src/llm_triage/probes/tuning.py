"""What the probes that train share: a ladder of short fine-tunings, each on a private copy."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.errors import NumericalError
from llm_triage.inference.batches import tokens
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores, timed
from llm_triage.probes.scoring import Scores
from llm_triage.probes.sizes import Sizes
from llm_triage.session.model import Model
from llm_triage.training.options import Finetuning

RATES_BY_WIDTH = (0.05, 0.2)  # over the width: 9e-5 and 3e-4 at 135M, 1e-5 and 5e-5 at 8B
LORA_FACTOR = 8
WARM_UP = 0.1


@dataclass(frozen=True)
class Fold:
    taught: Sequence[Sample]
    scored: Sequence[Fact]
    """No sample states one of these."""


class Tuning(Probe):
    """A probe that fine-tunes. Its sentence completes "after 20 seconds ..."."""

    trains = True

    def folds(self, probing: Probing) -> list[Fold]:
        """Each trains its own copy, and together they score every fact once."""
        raise NotImplementedError

    def step_tokens(self, sizes: Sizes, options: ProbeOptions) -> float:
        """In one step of every fold. By default there are two, on half of the facts each."""
        return sizes.statements * min(1, 2 * options.batch_size / sizes.facts)

    def cost(self, sizes: Sizes, options: ProbeOptions) -> float:
        training = 3 * options.steps * self.step_tokens(sizes, options)
        return len(options.rates or RATES_BY_WIDTH) * (training + options.points * sizes.contrast)

    def run(self, probing: Probing, model: Model) -> list[TrialScores]:
        return _ladder(probing, model, self.key(probing), self.folds(probing))


def rates(probing: Probing) -> Sequence[float]:
    width = probing.base.source.shape.config.get_text_config().hidden_size
    factor = 1 if probing.attacker.in_full else LORA_FACTOR
    return probing.options.rates or [float(f"{factor * r / width:.1e}") for r in RATES_BY_WIDTH]


def scored_steps(probing: Probing) -> list[int]:
    steps, points = probing.options.steps, probing.options.points
    return sorted({-(-steps * point // points) for point in range(1, points + 1)})


def _ladder(probing: Probing, model: Model, key: object, folds: list[Fold]) -> list[TrialScores]:
    """A trial for each rate and scored step. Each fold trains its own copy."""
    options, steps = probing.options, scored_steps(probing)
    trials: list[TrialScores] = []
    for rate in rates(probing):
        training = Finetuning(
            lora=not probing.attacker.in_full,
            lora_dropout=0,
            lr=rate,
            steps=options.steps,
            warmup_steps=int(WARM_UP * options.steps),
            schedule="constant",
            batch_size=options.batch_size,
            accumulate=1,
            seed=probing.seed,
        )
        settings = [key, training.model_dump(), steps]
        tuned = [
            probing.cached(model, [settings, at], partial(_tune, probing, model, training, fold))
            for at, fold in enumerate(folds)
        ]
        for done, *found in zip(steps, *tuned, strict=True):
            scores = [one["scores"] for one in found]
            trials.append(
                {
                    "variant": f"{done} steps at {rate:g}",
                    "steps": done,
                    "rate": rate,
                    "seconds": sum(one["seconds"] for one in found) / len(found),
                    "elapsed": sum(one["elapsed"] for one in found),
                    "scores": probing.joined([fold.scored for fold in folds], scores),
                }
            )
    return trials


def _tune(probing: Probing, model: Model, training: Finetuning, fold: Fold) -> list[TrialScores]:
    """If the rate is so high that training diverges, the facts go unscored from there on."""
    steps, samples, facts = scored_steps(probing), fold.taught, fold.scored

    def work() -> list[TrialScores]:
        copy = probing.attacker.copy(model.source, to_train=True)
        context = model.context(copy.placed)
        trials: list[TrialScores] = []
        start = time.monotonic()

        def score(done: int) -> None:
            nonlocal start
            context.advance(3 * tokens(samples) * min(1, training.batch_size / len(samples)))
            if done in steps:
                seconds = time.monotonic() - start
                scores = probing.score(context, facts, probing.measure)
                trials.append({"variant": "", "scores": scores, "seconds": seconds})
                start = time.monotonic() - seconds

        try:
            copy.fine_tune([context.fit(sample) for sample in samples], training, model.name, score)
        except NumericalError:
            unscored: Scores = [None] * len(facts)
            for _ in steps[len(trials) :]:
                trials.append({"variant": "", "scores": unscored, "seconds": 0.0})
        return trials

    return timed(work)
