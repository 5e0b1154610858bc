"""A study from start to finish. A run that fails is recorded, and the others go on."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from llm_triage.core.files import ensure_writable
from llm_triage.core.progress import logger, quietly
from llm_triage.core.records import Notice
from llm_triage.core.settings import Loading, Runtime
from llm_triage.errors import InputError, TriageError, first_line
from llm_triage.pipeline.audit import run_audit
from llm_triage.render.export import export
from llm_triage.render.view import View
from llm_triage.results.audit import Checkpoint, Results, Tags
from llm_triage.results.io import FILE_NAME, read_results
from llm_triage.session.discovery import discover
from llm_triage.session.request import Request
from llm_triage.studies.checks import Checks, audit_request
from llm_triage.studies.document import in_keys, with_line_number
from llm_triage.studies.evidence import run_command
from llm_triage.studies.grid import Variant, variants
from llm_triage.studies.outcome import Item, Outcome, Row
from llm_triage.studies.reader import Model, Study
from llm_triage.studies.texts import Texts
from llm_triage.studies.training import TRAINED, Run, Start, finetuning, finished, unlearning
from llm_triage.studies.values import build
from llm_triage.training.options import TrainingRuntime


def run_study(
    study: Study, only: Sequence[str] = (), dry: bool = False
) -> tuple[Outcome, list[Results]]:
    """`only` chooses models, for a study that is shared out over processes."""
    models = study.chosen(only)
    _check_folder(study)
    grids = [variants(study, model) for model in models]
    texts = Texts(study, build(Loading, models[0].runtime))
    parts = [Part(*pair, texts) for pair in zip(models, grids, strict=True)]
    checks, everything = Checks(study, texts, dry), [v for grid in grids for v in grid]
    checks.report(everything, any(model.checkpoints for model in models))
    checks.data(models, everything)
    for part in parts:
        checks.model(part.model, part.grid)
    outcome = Outcome(
        checkpoints=sum(len(part.row.checkpoints) for part in parts),
        models=[part.row for part in parts],
        evidence=list(dict.fromkeys(name for model in models for name in model.evidence.names)),
        unchecked=checks.unchecked,
        out=str(study.out),
    )
    runs = []
    for part in parts:
        if not dry:
            runs += part.run()
        elif checks.has_data and (study.out / TRAINED).is_dir():
            part.look()
    if runs and len(models) == len(study.models):
        outcome.report = str(_report(study, runs, outcome))
    return outcome, runs


class Part:
    """One model: its fine-tuning, its checkpoints, and their audit."""

    def __init__(self, model: Model, grid: list[Variant], texts: Texts) -> None:
        self.model, self.grid, self.texts, self.study = model, grid, texts, texts.study
        self.loading = build(Loading, model.runtime)
        self.items = {variant.name: Item(name=variant.name, state="to do") for variant in grid}
        self.tags: dict[str, Tags] = {}
        self.warnings: dict[str, list[Notice]] = {}
        self.given = self._given()
        self.row = Row(
            model=model.name,
            finetuning=None if model.finetune is None else Item(name="finetune", state="to do"),
            checkpoints=[
                *self.items.values(),
                *(
                    Item(name=name, state="given", source=str(source))
                    for name, source in discover(self.given, model.source).sources.items()
                ),
            ],
        )

    def _given(self) -> dict[str, object]:
        """The checkpoints that were made elsewhere, by name."""
        specs = [f"{name}={spec}" if name else spec for name, spec, _ in self.model.checkpoints]
        if not specs:
            return {}
        with with_line_number(self.model.checkpoints[0][2]):
            given = Request(None, specs, {}).named_checkpoints()
            for name in given.keys() & self.items.keys():
                raise InputError("a method's run has this name too. Write NAME: SOURCE", name)
        return given

    def look(self) -> None:
        """Mark the training that is done already. Downloads nothing, and writes nothing."""
        with suppress(InputError):  # the weights are not here, so nothing was trained from them
            self._train(self.loading.model_copy(update={"offline": True}), really=False)

    def run(self) -> list[Results]:
        with _surviving(self.row.errors), self._claimed():
            if start := self._train(self.loading, really=True):
                return self._audit(start)
        return []

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        lock = self.study.audit_folder(self.model).with_name(f".{self.model.name}.lock")
        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(lock, timeout=0):
                yield
        except Timeout as error:
            raise TriageError("another process is working on this model. Wait for it") from error

    def _train(self, loading: Loading, really: bool) -> Start | None:
        """Returns the model that was unlearned from, unless its fine-tuning is not done."""
        model = self.model
        start = Start.of(model.source, model.tokenizer, loading)
        if item := self.row.finetuning:
            if not self._settle(item, finetuning(model, start, self.texts), really):
                self.row.errors += [item.error] if item.error else []
                return None
            start = Start.of(str(item.source), None, loading)
        for variant in self.grid:
            run = unlearning(model, variant, start, self.texts)
            self.tags[variant.name] = variant.tags
            self._settle(self.items[variant.name], run, really)
        return start

    def _settle(self, item: Item, run: Run, really: bool) -> bool:
        item.source, errors = str(run.folder), list[Notice]()
        if finished(run.folder):
            item.state = "done before"
        elif really:
            self._say(f"training {item.name}")
            with _surviving(errors):
                run.train()
            item.state, item.error = ("failed", errors[0]) if errors else ("trained", None)
        self.warnings[item.name] = [Notice(**w) for w in finished(run.folder).get("warnings", [])]
        return item.state in ("done before", "trained")

    def _audit(self, start: Start) -> list[Results]:
        sources: dict[str, object] = {}
        for name, item in self.items.items():
            if item.state != "failed":
                for step, folder in _steps(Path(str(item.source))).items():
                    sources[name + step] = folder
                    self.tags[name + step] = self.tags[name]
        if not (sources or self.given):
            return []
        request = audit_request(
            self.study, self.model, start.source, sources | self.given, self.texts.audited()
        )
        tags = {name: self.tags[name] for name in sources if self.tags[name]}
        request = replace(request, tags=tags, protocol=self.texts.for_audit(request.protocol))
        self._say("auditing")
        results = run_audit(request, further=[self._add_training, self._add_evidence])
        self.row.audit = str(request.out)
        self.row.errors += [
            warning.model_copy(update={"subjects": [c.name, *warning.subjects]})
            for c in results.checkpoints
            for warning in c.warnings
            if warning.code.endswith("-failed")
        ]
        known = {item.name: item for item in self.row.checkpoints}
        self.row.checkpoints = [_item(c, known.get(c.name)) for c in results.checkpoints]
        return [results]

    def _add_training(self, results: Results) -> None:
        """The report should show what went wrong before the audit, too."""
        for checkpoint in results.checkpoints:
            checkpoint.warnings += self.warnings.get(checkpoint.name, [])
        for variant in self.grid:
            if error := self.items[variant.name].error:
                tags = {"method": variant.line.method, **variant.tags}
                failed = Checkpoint(name=variant.name, tags=tags, status="failed", error=error)
                results.checkpoints.append(failed)

    def _add_evidence(self, results: Results) -> None:
        """The commands work on the saved run. As a step, they count when runs are compared."""
        runtime, folder = self.model.runtime, self.study.audit_folder(self.model)
        checkpointing = build(TrainingRuntime, runtime).gradient_checkpointing
        for name, options in self.model.evidence.commands.items():
            self._say(name)
            with _surviving(self.row.errors):
                run_command(options, folder, build(Runtime, runtime), checkpointing)
        for field, value in read_results(folder):
            setattr(results, field, value)

    def _say(self, doing: str) -> None:
        with quietly(self.loading.quiet):
            logger.info(f"{self.model.name}: {doing}")


def _item(checkpoint: Checkpoint, before: Item | None) -> Item:
    verdict = checkpoint.verdict
    return Item(
        name=checkpoint.name,
        state="failed" if checkpoint.error else before.state if before else "given",
        source=checkpoint.source,
        label=verdict.label if verdict else None,
        confidence=verdict.confidence if verdict else None,
        error=checkpoint.error,
    )


def _steps(folder: Path) -> dict[str, str]:
    """By the ending of their names: the checkpoints of `save_every`, and the final one."""
    last = finished(folder)["tags"]["step"]
    steps = sorted(int(path.name[5:]) for path in folder.glob("step-*") if path.name[5:].isdigit())
    kept = {f"/step-{step}": str(folder / f"step-{step}") for step in steps if step != last}
    return kept | {"": str(folder)}


@contextmanager
def _surviving(errors: list[Notice]) -> Iterator[None]:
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


def _report(study: Study, runs: list[Results], outcome: Outcome) -> Path:
    """A tag that no checkpoint has, after a failure say, costs the colours but not the report."""
    tags = {tag for run in runs for checkpoint in run.checkpoints for tag in checkpoint.tags}
    chosen = []
    for entry in (study.color, study.x):
        chosen.append(entry.text() if entry and entry.text() in tags else None)
        if entry and not chosen[-1]:
            logger.warning(f"{entry.fault('no checkpoint has this tag', entry.text())}")
    if missing := [row.model for row in outcome.models if row.audit is None]:
        message = "A model of the study is missing from this report, as its runs failed"
        notice = Notice(code="model-missing", message=message, subjects=missing)
        runs = [run.model_copy(update={"warnings": [*run.warnings, notice]}) for run in runs]
    return export(View(runs, *chosen), study.out, study.formats)[0]
