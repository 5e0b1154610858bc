"""`ground_truth`: build each seed's checkpoints, audit them, and count the errors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from llm_triage.core.files import ensure_writable, write_text
from llm_triage.core.progress import logger, quietly
from llm_triage.core.settings import Runtime, flag, reject_unknown, take
from llm_triage.errors import InputError
from llm_triage.inference.generation import rouge_scorer
from llm_triage.known_truth.build import build
from llm_triage.known_truth.options import TINY, Recipe
from llm_triage.scorecard import audits, rates
from llm_triage.scorecard.custom import Case, Metric, custom_score, named_metrics
from llm_triage.scorecard.forecast import Forecast, forecast
from llm_triage.scorecard.options import Grid, split_of
from llm_triage.scorecard.outputs import OUTPUTS, output_scores
from llm_triage.scorecard.record import Row, Scorecard, Setup
from llm_triage.training.folder import locked
from llm_triage.training.options import Training, TrainingRuntime
from llm_triage.training.run import StartingModel
from llm_triage.version import __version__

SETUP, LOCK = "setup.json", ".lock"


def ground_truth(
    model: str | Path,
    *,
    out: str | Path,
    metric: object = None,
    **options: Any,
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
    return GroundTruthRun.plan(model, out, metric, options).run()


@dataclass(frozen=True)
class GroundTruthRun:
    """Inputs that have been checked."""

    setup: Setup
    out: Path
    grid: Grid
    runtime: Runtime
    metrics: dict[str, Metric]

    @classmethod
    def plan(
        cls,
        model: str | Path,
        out: str | Path,
        metric: object,
        options: Mapping[str, Any],
    ) -> GroundTruthRun:
        reject_unknown(options, Grid, Recipe, Runtime)
        grid, recipe, runtime = take(Grid, options), take(Recipe, options), take(Runtime, options)
        metrics, folder = named_metrics(metric), Path(out).expanduser()
        if taken := sorted(set(metrics) & {*audits.NAMES, *OUTPUTS}):
            raise InputError("a built-in measure has this name. Rename your metric", *taken)
        if "outputs" in grid.peers:
            rouge_scorer()  # it needs an extra
        ensure_writable(folder)
        if not isinstance(model, str | Path):
            raise InputError(f"the model must be a folder, a hub id or {TINY!r}. Save it first")
        name = fingerprint = TINY
        if model != TINY:
            start = StartingModel(model, None, Training(), take(TrainingRuntime, options))
            name, fingerprint = start.name, start.fingerprint()
        setup = Setup(model=name, fingerprint=fingerprint, recipe=recipe)
        _check_folder(folder, setup)
        return cls(setup, folder, grid, runtime, metrics)

    @property
    def training(self) -> TrainingRuntime:
        return take(TrainingRuntime, self.runtime.model_dump())

    def forecast(self) -> Forecast:
        return forecast(self.setup.model, self.out, self.grid, self.setup.recipe, self.training)

    def run(self) -> Scorecard:
        rows: list[Row] = []
        busy = InputError("another run is using it. Wait, or give a new --out", self.out)
        with quietly(self.runtime.quiet), locked(self.out / LOCK, busy):
            write_text(self.out / SETUP, self.setup.model_dump_json(indent=1))
            for seed in self.grid.seeds:
                rows += self._rows(seed)
                card = Scorecard(
                    **dict(self.setup),
                    version=__version__,
                    grid=self.grid,
                    parts=rates.parts(rows),
                    coverage=rates.coverage(rows),
                    rows=rows,
                )
                write_text(self.out / "scorecard.json", card.model_dump_json(indent=1))
                write_text(self.out / "scorecard.md", f"{card}\n")
        return card

    def _rows(self, seed: int) -> list[Row]:
        setup, kinds, peers = self.setup, self.grid.kinds, self.grid.peers
        reference = "depth" in peers
        known = build(setup.model, self.out, kinds, seed, setup.recipe, self.training, reference)
        rows = [
            Row(
                seed=seed,
                kind=kind,
                split=split_of(kind, seed),
                truth=one.truth,
                fault=one.fault,
                checks=one.checks,
            )
            for kind, one in known.checkpoints.items()
        ]
        labelled = {row.kind: row for row in rows if row.truth}
        if not labelled:
            return rows
        logger.info(f"Seed {seed}: scoring {len(labelled)} checkpoint(s)")
        custom: dict[str, dict[str, float | None]] = {}
        for kind in labelled:  # first, as a metric that fails should not wait for the audits
            custom[kind] = {
                name: custom_score(name, metric, Case(known, kind, self.runtime))
                for name, metric in self.metrics.items()
            }
        sources = {kind: known.checkpoints[kind].source(self.runtime) for kind in labelled}
        audits.fill_in(labelled, known, sources, self.grid, self.runtime)
        outputs = output_scores(known, sources, self.runtime) if "outputs" in peers else {}
        for kind, row in labelled.items():
            row.scores |= outputs.get(kind, {}) | custom[kind]
        return rows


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
