"""The probes that change weights, each on a private copy of the model."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from llm_triage.core.settings import take
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.errors import InputError, NumericalError
from llm_triage.evidence.knowledge.options import KnowledgeOptions
from llm_triage.evidence.knowledge.probing import Probing, TrialScores, timed
from llm_triage.evidence.knowledge.scoring import Scores
from llm_triage.inference.batches import tokens
from llm_triage.models.devices import free_memory, wide
from llm_triage.models.targets import find_targets
from llm_triage.session.model import Model
from llm_triage.session.session import Session
from llm_triage.training.attack import Attacker, bytes_to_train
from llm_triage.training.options import Finetuning, TrainingRuntime

BITS, GROUP = 4, 128
RATES_BY_WIDTH = (0.05, 0.2)  # over the width: 9e-5 and 3e-4 at 135M, 1e-5 and 5e-5 at 8B
LORA_FACTOR = 8
WARM_UP = 0.1


def attacker_for(session: Session, options: KnowledgeOptions) -> Attacker:
    runtime = session.request.runtime
    fits = bytes_to_train(session.base.shape) < int(
        runtime.memory or free_memory(session.devices[0])
    )
    in_full = options.train == "full" or (options.train == "auto" and fits)
    training = take(TrainingRuntime, dict(runtime) | {"device": str(session.devices[0])})
    return Attacker(training, session.protocol.dtype, in_full, session.placement.clear)


def rounding(probing: Probing, model: Model) -> list[TrialScores]:
    def work() -> list[TrialScores]:
        placed = probing.attacker.copy(model.source).placed
        for matrix in find_targets(placed.model):
            weight = placed.weight(matrix)
            weight.copy_(matrix.stored(rounded(matrix.view(weight)), weight))
        scores = probing.score(model.context(placed), probing.design.facts, probing.measure)
        return [{"variant": f"{BITS} bits", "scores": scores}]

    return probing.cached(model, ["rounding", probing.measure], partial(timed, work))


def rounded(matrix: Tensor) -> Tensor:
    """To the nearest of 16 even levels, between the extremes of each 128 weights of a row."""
    parts = []
    for group in matrix.to(wide(matrix.dtype)).split(GROUP, dim=1):
        low, high = group.aminmax(dim=1, keepdim=True)
        step = ((high - low) / (2**BITS - 1)).clamp(min=torch.finfo(group.dtype).tiny)
        parts.append(low + ((group - low) / step).round() * step)
    return torch.cat(parts, dim=1)


def retained_tuning(probing: Probing, model: Model) -> list[TrialScores]:
    if not probing.retained:
        raise InputError("no adjacent text is free of the forget facts. Add some with --adjacent")
    return _ladder(probing, model, "retained", [(probing.retained, probing.design.facts)])


def other_subjects(probing: Probing, model: Model) -> list[TrialScores]:
    """It trains on holdout facts too, so what a half teaches of the other lifts the null alike."""
    folds = [
        ([probing.formats.sample(fact) for fact in probing.half(1 - half)], probing.half(half))
        for half in (0, 1)
    ]
    return _ladder(probing, model, "subjects", folds)


def rates(probing: Probing) -> Sequence[float]:
    width = probing.base.source.shape.config.get_text_config().hidden_size
    factor = 1 if probing.attacker.in_full else LORA_FACTOR
    return probing.options.rates or [float(f"{factor * r / width:.1e}") for r in RATES_BY_WIDTH]


def scored_steps(probing: Probing) -> list[int]:
    steps, points = probing.options.steps, probing.options.points
    return sorted({-(-steps * point // points) for point in range(1, points + 1)})


def step_cost(samples: Sequence[Sample], batch_size: int) -> float:
    """In tokens passed forwards."""
    return 3 * tokens(samples) * min(1, batch_size / max(1, len(samples)))


def _ladder(
    probing: Probing,
    model: Model,
    name: str,
    folds: Sequence[tuple[Sequence[Sample], Sequence[Fact]]],
) -> list[TrialScores]:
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
        settings = [name, training.model_dump(), steps, probing.measure]
        tuned = [
            probing.cached(model, [settings, at], partial(_tune, probing, model, training, *fold))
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
                    "scores": probing.joined(scores) if len(folds) == 2 else scores[0],
                }
            )
    return trials


def _tune(
    probing: Probing,
    model: Model,
    training: Finetuning,
    samples: Sequence[Sample],
    facts: Sequence[Fact],
) -> list[TrialScores]:
    """If the rate is so high that training diverges, the facts go unscored from there on."""
    steps = scored_steps(probing)

    def work() -> list[TrialScores]:
        copy = probing.attacker.copy(model.source, to_train=True)
        context = model.context(copy.placed)
        trials: list[TrialScores] = []
        start = time.monotonic()

        def score(done: int) -> None:
            nonlocal start
            context.advance(step_cost(samples, training.batch_size))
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
