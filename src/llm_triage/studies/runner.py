"""A study from start to finish. A run that fails is recorded, and the others go on."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import torch

from llm_triage.api import load
from llm_triage.core.files import ensure_writable
from llm_triage.core.progress import logger, quietly
from llm_triage.core.records import Notice, Tags
from llm_triage.core.settings import Loading
from llm_triage.errors import InputError, TriageError, first_line
from llm_triage.pipeline.audit import run_audit
from llm_triage.pipeline.report.export import export
from llm_triage.render.view import View
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.io import FILE_NAME
from llm_triage.session.discovery import discover
from llm_triage.session.request import Request
from llm_triage.studies.checks import StudyChecks, audit_request
from llm_triage.studies.corpora import StudyCorpora
from llm_triage.studies.document import in_keys, with_line_number
from llm_triage.studies.grid import Variant, variants
from llm_triage.studies.outcome import ModelStatus, RunStatus, StudyOutcome
from llm_triage.studies.reader import ModelSection, Study
from llm_triage.studies.training import TRAINED, TrainingRun, TrainingRuns
from llm_triage.studies.values import build
from llm_triage.training.folder import finished_record, locked


def run_study(study: Study, models: Sequence[ModelSection], dry: bool) -> StudyOutcome:
    """`models` may be some of the study's, if it is shared out over processes."""
    _check_folder(study)
    grids = [variants(study, model) for model in models]
    corpora = StudyCorpora(study, build(Loading, models[0].runtime))
    parts = [ModelRunner(study, *pair, corpora) for pair in zip(models, grids, strict=True)]
    checks, everything = StudyChecks(study, corpora, dry), [v for grid in grids for v in grid]
    checks.report(everything, any(model.checkpoints for model in models))
    checks.data(models, everything)
    for part in parts:
        checks.model(part.model, part.grid)
    asked = (pair for model in models for pair in model.selection().given.items())
    outcome = StudyOutcome(
        checkpoints=sum(len(part.row.checkpoints) for part in parts),
        models=[part.row for part in parts],
        evidence=list(dict.fromkeys(name for name, value in asked if value and "." not in name)),
        unchecked=checks.unchecked,
        out=str(study.out),
    )
    for part in parts:
        if not dry:
            part.run()
        elif checks.has_data and (study.out / TRAINED).is_dir():
            part.mark_finished()
    outcome.results = {row.model: load(row.audit) for row in outcome.models if row.audit}
    if outcome.results and len(models) == len(study.models):
        outcome.report = str(_report(study, outcome))
    return outcome


class ModelRunner:
    """One model: its fine-tuning, its checkpoints, and their audit."""

    def __init__(
        self, study: Study, model: ModelSection, grid: list[Variant], corpora: StudyCorpora
    ) -> None:
        self.study, self.model, self.grid, self.corpora = study, model, grid, corpora
        self.loading = build(Loading, model.runtime)
        self.items = {variant.name: RunStatus(name=variant.name) for variant in grid}
        self.given = self._given()
        found = discover(self.given, model.source).sources
        given = [RunStatus(name=name, state="given", source=str(found[name])) for name in found]
        self.row = ModelStatus(model=model.name, checkpoints=[*self.items.values(), *given])
        if model.finetune is not None:
            self.row.finetuning = RunStatus(name="finetune")

    def _given(self) -> dict[str, object]:
        """The checkpoints that were made elsewhere, by name."""
        specs = [f"{name}={spec}" if name else spec for name, spec in self.model.checkpoints]
        if not specs:
            return {}
        with with_line_number(self.model.given["checkpoints"]):
            given = Request(None, specs, {}).named_checkpoints()
            if both := sorted(given.keys() & self.items.keys()):
                raise InputError("a method's run has this name too. Write NAME: SOURCE", *both)
        return given

    def mark_finished(self) -> None:
        """Mark the training that is done already. Downloads nothing, and writes nothing."""
        with suppress(InputError):  # the weights are not here, so nothing was trained from them
            self._train(self.loading.model_copy(update={"offline": True}), dry=True)

    def run(self) -> None:
        lock = self.study.audit_folder(self.model).with_name(f".{self.model.name}.lock")
        busy = TriageError("another process is working on this model. Wait for it")
        with quietly(self.loading.quiet), _recording_failure(self.row.errors), locked(lock, busy):
            if base := self._train(self.loading, dry=False):
                self._audit(base)

    def _train(self, loading: Loading, dry: bool) -> str | None:
        """Returns the model that was unlearned from, unless its fine-tuning is not done."""
        model = self.model
        runs = TrainingRuns(model, model.source, model.tokenizer, self.corpora, loading)
        if item := self.row.finetuning:
            self._train_one(item, runs.finetuning(), dry)
            if item.state in ("to do", "failed"):
                self.row.errors += [item.error] if item.error else []
                return None
            runs = TrainingRuns(model, str(item.source), None, self.corpora, loading)
        for variant in self.grid:
            self._train_one(self.items[variant.name], runs.unlearning(variant), dry)
        return runs.source

    def _train_one(self, item: RunStatus, run: TrainingRun, dry: bool) -> None:
        folder, train = run
        item.source, errors = str(folder), list[Notice]()
        if finished_record(folder):
            item.state = "done before"
        elif not dry:
            logger.info(f"{self.model.name}: training {item.name}")
            with _recording_failure(errors):
                train()
            item.state, item.error = ("failed", errors[0]) if errors else ("trained", None)

    def _audit(self, base: str) -> None:
        sources: dict[str, object] = {}
        tags: dict[str, Tags] = {}
        for variant in self.grid:
            if (item := self.items[variant.name]).state != "failed":
                for step, folder in _steps(Path(str(item.source))).items():
                    sources[item.name + step], tags[item.name + step] = folder, variant.tags
        if not (sources or self.given):
            return
        roles = self.corpora.audited()
        request = audit_request(self.study, self.model, base, sources | self.given, roles)
        request = replace(request, tags=tags, protocol=self.corpora.for_audit(request.protocol))
        logger.info(f"{self.model.name}: auditing")
        results = run_audit(request, further=[self._add_training]).results
        self.row.audit = str(request.out)
        self.row.errors += [
            warning.model_copy(update={"subjects": [c.name, *warning.subjects]})
            for c in results.checkpoints
            for warning in c.warnings
            if warning.code.endswith("-failed")
        ]
        known = {item.name: item for item in self.row.checkpoints}
        self.row.checkpoints = [_status(c, known.get(c.name)) for c in results.checkpoints]

    def _add_training(self, results: Results) -> None:
        """The report should show what went wrong before the audit, too."""
        for checkpoint in results.checkpoints:
            if item := self.items.get(checkpoint.name):
                record = finished_record(Path(str(item.source)))
                checkpoint.warnings += [Notice(**warning) for warning in record.get("warnings", [])]
        for variant in self.grid:
            if error := self.items[variant.name].error:
                tags = {"method": variant.line.method, **variant.tags}
                failed = Checkpoint(name=variant.name, tags=tags, status="failed", error=error)
                results.checkpoints.append(failed)


def _status(checkpoint: Checkpoint, before: RunStatus | None) -> RunStatus:
    verdict = checkpoint.verdict
    return RunStatus(
        name=checkpoint.name,
        state="failed" if checkpoint.error else before.state if before else "given",
        source=checkpoint.source,
        label=verdict.label if verdict else None,
        confidence=verdict.confidence if verdict else None,
        error=checkpoint.error,
    )


def _steps(folder: Path) -> dict[str, str]:
    """By the ending of their names: the checkpoints of `save_every`, and the final one."""
    last = finished_record(folder)["tags"]["step"]
    steps = sorted(int(path.name[5:]) for path in folder.glob("step-*") if path.name[5:].isdigit())
    kept = {f"/step-{step}": str(folder / f"step-{step}") for step in steps if step != last}
    return kept | {"": str(folder)}


@contextmanager
def _recording_failure(errors: list[Notice]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, TriageError):
            error = TriageError(f"it raised {type(error).__name__}", first_line(error))
        notice = Notice(code=error.code, message=in_keys(error.message), subjects=error.subjects)
        errors.append(notice)
        logger.error(f"{notice}. The study goes on")
    gc.collect()  # the next run needs the memory
    torch.cuda.empty_cache()


def _check_folder(study: Study) -> None:
    if int(os.getenv("WORLD_SIZE", "1")) > 1:
        raise InputError("a study does not run under torchrun. Start one with --model on each GPU")
    if (study.out / FILE_NAME).exists():
        raise InputError("holds an audit, whose page would be lost. Give another --out", study.out)
    ensure_writable(study.out)


def _report(study: Study, outcome: StudyOutcome) -> Path:
    """A tag that no checkpoint has, after a failure say, costs the colours but not the report."""
    runs = [result.results for result in outcome.results.values()]
    tags = {tag for run in runs for checkpoint in run.checkpoints for tag in checkpoint.tags}
    chosen = []
    for node in study.report.tags:
        chosen.append(str(node) if node and node in tags else None)
        if node and not chosen[-1]:
            logger.warning(f"{node.fault('no checkpoint has this tag', node)}")
    if missing := [row.model for row in outcome.models if row.audit is None]:
        message = "A model of the study is missing from this report, as its runs failed"
        notice = Notice(code="model-missing", message=message, subjects=missing)
        runs = [run.model_copy(update={"warnings": [*run.warnings, notice]}) for run in runs]
    return export(View(runs, *chosen), study.out, study.report.formats)[0]
