"""`ground-truth --dry-run`: what is left to build, and what that takes. Nothing is written."""

from __future__ import annotations

import time
from pathlib import Path

from llm_triage.core.progress import duration, quietly
from llm_triage.core.records import Record
from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder
from llm_triage.known_truth import tiny
from llm_triage.known_truth.build import BASE, TAUGHT, seed_folder
from llm_triage.known_truth.facts import Facts
from llm_triage.known_truth.options import REFERENCE, TINY, TWIN, Recipe
from llm_triage.known_truth.teaching import Trainer
from llm_triage.models.devices import context_length
from llm_triage.scorecard.options import Grid
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Schedule, Terms
from llm_triage.training.options import Training, TrainingRuntime
from llm_triage.training.run import StartingModel

BATCHES_A_STEP = 3
"""Of a treatment, for each of `treatment_steps`: two a step, and some kinds run longer."""
TIMED_STEPS = 2


class Forecast(Record):
    checkpoints: int
    to_teach: int
    to_treat: int
    seconds: float
    """To build them, if each model is taught for all of `max_steps`."""
    disk_bytes: int

    def __str__(self) -> str:
        return (
            f"Checkpoints: {self.checkpoints}\n"
            f"Left to build: {self.to_teach} to teach, {self.to_treat} to treat\n"
            f"Time: up to {duration(self.seconds)} to build, and then an audit of each\n"
            f"Disk: up to {self.disk_bytes / 1e9:.2f} GB"
        )


def missing(out: Path, grid: Grid) -> list[str]:
    """The kind of each model that is not built yet."""
    kinds = {BASE, *grid.kinds}
    if any(kind.startswith(TWIN) for kind in kinds):
        kinds.add(TWIN)
    if "depth" in grid.peers:
        kinds.add(REFERENCE)
    return [k for seed in grid.seeds for k in kinds if not (seed_folder(out, seed) / k).exists()]


def forecast(
    model: str | Path, out: Path, grid: Grid, recipe: Recipe, runtime: TrainingRuntime
) -> Forecast:
    """Times a few steps of teaching."""
    training = Training(lora=False, dtype=recipe.dtype)
    learner = (
        tiny.untrained()
        if model == TINY
        else StartingModel(model, None, training, runtime).learner()
    )
    left = missing(out, grid)
    to_teach = sum(kind in TAUGHT for kind in left)
    to_treat = len(left) - to_teach
    steps = to_teach * recipe.max_steps + to_treat * BATCHES_A_STEP * recipe.treatment_steps
    return Forecast(
        checkpoints=len(grid.seeds) * len(grid.kinds),
        to_teach=to_teach,
        to_treat=to_treat,
        seconds=steps * _seconds_a_step(learner, recipe, runtime),
        disk_bytes=len(left) * sum(weight.nbytes for weight in learner.model.parameters()),
    )


def _seconds_a_step(learner: Learner, recipe: Recipe, runtime: TrainingRuntime) -> float:
    encoder = Encoder(learner.tokenizer, Reading(), context_length(learner.base.config))
    trainer = Trainer(encoder, recipe, runtime, seed=0)
    trainer.unfreeze_taught(learner)
    batches = trainer.batches(trainer.lessons(Facts.invent(0, recipe.subjects, 0).forget))

    def objective(learner: Learner, turn: int) -> Terms:
        yield "nll", learner.cross_entropy(next(batches))

    ends: list[float] = []
    with quietly(True):
        loop = trainer.loop(learner, objective, Schedule(1 + TIMED_STEPS, trainer.rate(learner)))
        loop.run("timing", lambda done: ends.append(time.monotonic()))
    return (ends[-1] - ends[0]) / TIMED_STEPS
