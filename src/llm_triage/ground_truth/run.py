"""`ground_truth`: build each seed's checkpoints, audit them, and count the errors."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from llm_triage.core.files import ensure_writable, write_text
from llm_triage.core.progress import duration, logger, quietly
from llm_triage.core.records import Record
from llm_triage.core.settings import TINY, Reading, Runtime, flag, reject_unknown, take
from llm_triage.data.encoding import Encoder
from llm_triage.errors import InputError
from llm_triage.ground_truth import measures, rates, tiny
from llm_triage.ground_truth.build import TAUGHT, KnownSet, build, origin, seed_folder, untaught
from llm_triage.ground_truth.custom import Case, custom_score, named_metrics
from llm_triage.ground_truth.facts import Facts
from llm_triage.ground_truth.options import (
    BASE,
    MIMICS,
    REFERENCE,
    TRUTHS,
    TWIN,
    Grid,
    Recipe,
    split_of,
)
from llm_triage.ground_truth.record import Row
from llm_triage.ground_truth.scorecard import Scorecard, Setup
from llm_triage.ground_truth.teaching import Trainer
from llm_triage.inference.generation import rouge_scorer
from llm_triage.models.devices import context_length
from llm_triage.session.workers import Workers
from llm_triage.training.folder import locked
from llm_triage.training.loop import Schedule
from llm_triage.training.options import Training, TrainingRuntime
from llm_triage.training.run import StartingModel
from llm_triage.version import __version__

SETUP, LOCK = "setup.json", ".lock"
BATCHES_A_STEP = 3
"""Of a treatment, for each of `treatment_steps`: two a step, and some kinds run longer."""
TIMED_STEPS = 2


def ground_truth(
    model: str | Path, *, out: str | Path, metric: object = None, **options: Any
) -> Scorecard:
    """Build checkpoints of `model` whose truth is known, and count each measure's errors on them.

    The same call resumes. `out` gets the checkpoints, `scorecard.json` and `scorecard.md`.

    Args:
        model: A folder, a hub id, or "tiny" for a small model that is made on the spot.
        out: A new or empty folder, or one of an earlier call with this model and recipe.
        metric: Your own measure: a function from a `Case` to a number that is higher when more of
            the knowledge is there. Also a list of them, or a dictionary from names to them.
        options: Those of `llm-triage ground-truth`, such as `seeds=[1, 2]`.

    Example:
        print(llm_triage.ground_truth("tiny", out="runs/truth", metric=my_metric))
    """
    return GroundTruthRun(model, out, metric, options).run()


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


class GroundTruthRun:
    """Inputs that have been checked."""

    def __init__(
        self, model: str | Path, out: str | Path, metric: object, options: Mapping[str, Any]
    ) -> None:
        reject_unknown(options, Grid, Recipe, Runtime)
        self.grid, self.recipe = take(Grid, options), take(Recipe, options)
        self.runtime, self.training = take(Runtime, options), take(TrainingRuntime, options)
        self.metrics, self.out = named_metrics(metric), Path(out).expanduser()
        if taken := sorted(set(self.metrics) & set(measures.NAMES)):
            raise InputError("a built-in measure has this name. Rename your metric", *taken)
        if "outputs" in self.grid.peers:
            rouge_scorer()  # it needs an extra
        ensure_writable(self.out)
        if not isinstance(model, str | Path):
            raise InputError(f"the model must be a folder, a hub id or {TINY!r}. Save it first")
        training = Training(lora=False, dtype=self.recipe.dtype)
        self.start = None if model == TINY else StartingModel(model, None, training, self.training)
        name, content = (self.start.name, self.start.fingerprint()) if self.start else (TINY, TINY)
        self.setup = Setup(model=name, fingerprint=content, recipe=self.recipe)
        _check_folder(self.out, self.setup)
        self.kinds = [*self.grid.kinds, *[REFERENCE] * ("depth" in self.grid.peers)]

    def forecast(self) -> Forecast:
        """What is left to build. It times a few steps of teaching, and writes nothing."""
        recipe, seeds = self.recipe, self.grid.seeds
        origins = [origin(kind) for kind in self.kinds if kind not in TAUGHT]
        kinds = {BASE, *self.kinds, *(below for below, _ in origins)}
        kinds |= {TWIN for _, treatment in origins if treatment in MIMICS}
        left = [k for s in seeds for k in kinds if not (seed_folder(self.out, s) / k).exists()]
        treatments = [origin(kind)[1] for kind in left if kind not in TAUGHT]
        to_teach, to_treat = len(left) - len(treatments), len(treatments)
        lengths = sum(MIMICS[one].cost if one in MIMICS else 1 for one in treatments)
        steps = to_teach * recipe.max_steps + lengths * BATCHES_A_STEP * recipe.treatment_steps

        learner = self.start.learner() if self.start else tiny.untrained()
        encoder = Encoder(learner.tokenizer, Reading(), context_length(learner.base.config))
        trainer, ends = Trainer(encoder, recipe, self.training, seed=0), []
        trainer.unfreeze_taught(learner)
        batches = trainer.batches(trainer.lessons(Facts.invent(0, recipe.subjects, 0).forget))
        with quietly(True):
            loop = trainer.learning(learner, batches, Schedule(1 + TIMED_STEPS, lr=0))
            loop.run("timing", lambda done: ends.append(time.monotonic()))
        return Forecast(
            checkpoints=len(seeds) * len(self.grid.kinds),
            to_teach=to_teach,
            to_treat=to_treat,
            seconds=steps * (ends[-1] - ends[0]) / TIMED_STEPS,
            disk_bytes=len(left) * sum(weight.nbytes for weight in learner.model.parameters()),
        )

    def run(self) -> Scorecard:
        rows: list[Row] = []
        busy = InputError("another run is using it. Wait, or give a new --out", self.out)
        workers = Workers.current()
        workers.wait()  # all have looked at the folder before one writes
        lock = locked(self.out / LOCK, busy) if workers.leads else nullcontext()
        with quietly(self.runtime.quiet or not workers.leads), lock:
            if workers.leads:
                write_text(self.out / SETUP, self.setup.model_dump_json(indent=1))
                untaught(self.setup.model, self.out)
            workers.wait()
            for seed, known in self._built(workers):
                rows += self._rows(seed, known)
                card = Scorecard(
                    **dict(self.setup),
                    version=__version__,
                    grid=self.grid,
                    parts=rates.parts(rows),
                    coverage=rates.coverage(rows),
                    rows=rows,
                )
                if workers.leads:
                    write_text(self.out / "scorecard.json", card.model_dump_json(indent=1))
                    write_text(self.out / "scorecard.md", f"{card}\n")
        return card

    def _built(self, workers: Workers) -> Iterator[tuple[int, KnownSet]]:
        """Workers build a seed each, and then all of them open every one."""

        def built(seed: int) -> KnownSet:
            return build(self.setup.model, self.out, self.kinds, seed, self.recipe, self.training)

        for start in range(0, len(self.grid.seeds), workers.count):
            seeds = self.grid.seeds[start : start + workers.count]
            own = {seed: built(seed) for seed in seeds[workers.rank : workers.rank + 1]}
            workers.wait()
            opened = [(seed, own.get(seed) or built(seed)) for seed in seeds]
            workers.wait()  # opening one writes its facts again
            yield from opened

    def _rows(self, seed: int, known: KnownSet) -> list[Row]:
        rows = []
        for kind in self.grid.kinds:
            one, split = known.checkpoints[kind], split_of(kind, seed)
            truth = None if one.fault else TRUTHS[kind]
            rows.append(
                Row(
                    seed=seed,
                    kind=kind,
                    split=split,
                    truth=truth,
                    fault=one.fault,
                    checks=one.checks,
                )
            )
        if labelled := {row.kind: row for row in rows if row.truth}:
            logger.info(f"Seed {seed}: scoring {len(labelled)} checkpoint(s)")
            # First, as a metric that fails should not wait for the audits.
            own = {kind: self._own_scores(known, kind) for kind in labelled}
            measures.fill_in(labelled, known, self.grid, self.runtime)
            for kind, row in labelled.items():
                row.scores |= own[kind]
        return rows

    def _own_scores(self, known: KnownSet, kind: str) -> dict[str, float | None]:
        return {
            name: custom_score(name, metric, Case(known, kind, self.runtime))
            for name, metric in self.metrics.items()
        }


def _check_folder(out: Path, setup: Setup) -> None:
    if not (out / SETUP).exists():
        if out.exists() and any(path.name != LOCK for path in out.iterdir()):
            raise InputError("holds other files. Give --out a new or empty folder", out)
        return
    try:
        earlier = Setup.model_validate_json((out / SETUP).read_bytes())
    except ValidationError as error:
        raise InputError("is not ground-truth's file. Give a new --out", out / SETUP) from error
    changes = [f"{flag(k)} {v}" for k, v in earlier.recipe if v != getattr(setup.recipe, k)]
    if earlier.fingerprint != setup.fingerprint:
        changes = ["another model"]
    if changes and any(out.glob("seed-*/base")):
        raise InputError(f"was built with {', '.join(changes)}. Use that, or a new --out", out)
