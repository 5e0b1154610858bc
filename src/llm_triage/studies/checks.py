"""What can be found wrong with a study's models and data before any training."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from llm_triage.core.records import Notice
from llm_triage.core.settings import Loading, Protocol, Role, Runtime, suggestion, take
from llm_triage.errors import Reason, TriageError
from llm_triage.evidence.registry import settle
from llm_triage.models import folders
from llm_triage.models.compatibility import check_shapes
from llm_triage.models.hub import locate
from llm_triage.models.sources import Source, open_base, open_checkpoint
from llm_triage.models.targets import find_targets
from llm_triage.pipeline.driver import plan_evidence
from llm_triage.session.discovery import discover
from llm_triage.session.inspection import check_room
from llm_triage.session.request import Request
from llm_triage.session.session import Session, open_session
from llm_triage.studies.corpora import StudyCorpora
from llm_triage.studies.document import with_line_number
from llm_triage.studies.grid import Variant
from llm_triage.studies.reader import ModelSection, Study
from llm_triage.studies.training import finetuning_options
from llm_triage.studies.values import build
from llm_triage.training.options import Finetuning, Training, TrainingRuntime, Tuning
from llm_triage.training.run import StartingModel
from llm_triage.training.texts import reading_for
from llm_triage.training.unlearn import checked_setup

UNCHECKED: dict[Reason | None, str] = {
    "not-cached": "not in the hub cache, and the hub is out of reach",
    "hub-failed": "it is no folder, and the hub did not give it",
    "gated": "the hub refused access",
    "too-large": "too large for this machine's memory",
}
"""How a dry run reports the errors that are no fault of the file's."""


class StudyChecks:
    """A dry run notes what it cannot reach, and goes on. A real run needs all of it."""

    def __init__(self, study: Study, corpora: StudyCorpora, dry: bool) -> None:
        self.study, self.corpora, self.dry = study, corpora, dry
        self.unchecked: list[Notice] = []
        self.has_data = False

    @contextmanager
    def _unless_unreachable(self, what: str) -> Iterator[None]:
        try:
            yield
        except TriageError as error:
            cause = UNCHECKED.get(error.reason)
            if not (self.dry and cause):
                raise
            subjects = [s for s in error.subjects if not s.startswith(f"{self.study.given.file}:")]
            message = f"{what}: {cause}"
            self.unchecked.append(Notice(code="unchecked", message=message, subjects=subjects))

    def data(self, models: Sequence[ModelSection], grid: Sequence[Variant]) -> None:
        with self._unless_unreachable("the corpora"):
            _ = self.corpora.roles
            if any(variant.method.needs_retain for variant in grid):
                _ = self.corpora.retain
            for model in models:
                self.corpora.finetuning_data(model)
            self.has_data = True

    def model(self, model: ModelSection, grid: Sequence[Variant]) -> None:
        """Downloads configurations and tokenizers, but no model's weights."""
        with with_line_number(model.given, model.audit):
            audit_request(self.study, model, model.source, {}, {}).full_protocol()
        with self._unless_unreachable(f"the model {model.name}"):
            loading = build(Loading, model.runtime)
            with with_line_number(model.given):
                base = _without_download(model.source, loading)
            for _, source in model.checkpoints:
                with with_line_number(model.given["checkpoints"]):
                    _check_given(source, base, loading)
            if model.finetune is not None:
                targets = take(
                    Finetuning, finetuning_options(model, self.study.data.benchmark)
                ).targets
                with with_line_number(model.given, model.finetune):
                    find_targets(base.shape, targets or "all")
            if self.has_data:
                session = self._audit(model, base)
                for variant in grid:
                    with with_line_number(variant.line.name, variant.given):
                        self._variant(model, variant, session)

    def _audit(self, model: ModelSection, base: Source) -> Session:
        """The audit's own checks, with the base standing in for checkpoints not yet trained."""
        study = self.study
        roles = {role: corpora for role, corpora in self.corpora.roles.items() if corpora}
        request = audit_request(study, model, base, {"base": base}, roles)
        protocol = request.protocol.model_copy(update={"columns": None})  # they are read already
        with with_line_number(model.given, model.audit | model.runtime | model.evidence):
            session = open_session(settle(replace(request, out=None, protocol=protocol)))
        with with_line_number(study.given.get("evidence") or model.given, model.evidence):
            plan_evidence(session)
        return session

    def _variant(self, model: ModelSection, variant: Variant, session: Session) -> None:
        method, benchmark = copy(variant.method), self.study.data.benchmark  # scaling changes it
        training, runtime = take(Training, variant.options), build(TrainingRuntime, model.runtime)
        start = StartingModel(session.base, session.encoder.tokenizer, training, runtime)
        corpora = self.corpora.roles["forget"], self.corpora.retain if method.needs_retain else []
        checked_setup(method, start, *corpora, reading_for(benchmark, variant.options), benchmark)
        check_room(session, getattr(method, "virtual_tokens", 0), variant.name)

    def report(self, grid: Sequence[Variant], others: bool) -> None:
        """Checkpoints made elsewhere (`others`) can have any tag."""
        tags = {"method", "step", "seed", "lora"}
        for variant in grid:
            tags |= {*variant.tags, *(o for o in dir(variant.method) if o in Tuning.model_fields)}
        for node in self.study.report.tags:
            if node and node not in tags and not others:
                hint = suggestion(node, sorted(tags))
                raise node.fault(f"no checkpoint will have this tag. {hint}", node)


def audit_request(
    study: Study,
    model: ModelSection,
    base: object,
    checkpoints: object,
    roles: Mapping[Role, object],
) -> Request:
    return Request(
        base,
        checkpoints,
        roles,
        benchmark=study.data.benchmark,
        data_dir=study.data.data_dir,
        tokenizer=model.tokenizer,
        protocol=build(Protocol, model.audit),
        runtime=build(Runtime, model.runtime),
        evidence=model.selection(),
        out=study.audit_folder(model),
    )


def _check_given(source: str, base: Source, loading: Loading) -> None:
    if not Path(source).is_dir():
        locate(source, loading, weights=False)
        return
    found = discover({source: source}, base.spec)
    for name, path in found.sources.items():
        shape = open_checkpoint(path, base, loading).shape
        found.fits(name, partial(check_shapes, base.shape, shape, name))


def _without_download(spec: str, loading: Loading) -> Source:
    folder = locate(spec, loading, weights=False)
    if Path(spec).is_dir() or not (folder / "config.json").exists():
        return open_base(spec, loading)
    shape = folders.skeleton(folders.read_config(folder, loading), loading)
    return Source(spec, "full", shape, cache(lambda: open_base(spec, loading).read()), folder)
