"""A finished run, and the way back from it to its models and corpora."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from llm_triage.core.records import Notice
from llm_triage.core.settings import Protocol, Role, Runtime, suggestion
from llm_triage.data.corpus import Corpus
from llm_triage.data.hub import PREFIX
from llm_triage.data.sources import expand
from llm_triage.errors import InputError
from llm_triage.evidence.registry import settle
from llm_triage.pipeline.stored import read_run
from llm_triage.results.audit import Checkpoint, CorpusInfo, Results
from llm_triage.results.inputs import Inputs, is_in_memory
from llm_triage.results.io import FILE_NAME, results_path
from llm_triage.session.request import Request, Selection, where_now

if TYPE_CHECKING:
    from llm_triage.session.session import Session

AUDIT_AGAIN = "Restore it, or run the audit again"


@dataclass
class Objects:
    """The Python objects that an audit was given, for which no file can stand in."""

    base: object = None
    tokenizer: object = None
    checkpoints: dict[str, object] = field(default_factory=dict)
    corpora: dict[tuple[Role, str], Corpus] = field(default_factory=dict)
    retained: list[Corpus] = field(default_factory=list)
    shared: dict[str, object] = field(default_factory=dict)
    """The reference and the holdout."""

    @classmethod
    def of(cls, session: Session) -> Objects:
        def loaded(given: object) -> object:
            return None if isinstance(given, str | os.PathLike) else given

        def any_in_memory(corpora: Sequence[Corpus]) -> list[Corpus]:
            return list(corpora) if any(is_in_memory(c.source) for c in corpora) else []

        request = session.request
        shared = {
            "reference": loaded(request.evidence.shared.reference),
            "holdout": any_in_memory(session.holdout) or None,
        }
        return cls(
            loaded(request.base),
            loaded(request.tokenizer),
            {name: loaded(given) for name, given in request.named_checkpoints().items()},
            {(c.role, c.name): c for c in session.corpora if is_in_memory(c.source)},
            any_in_memory(session.chosen.survey.pool.corpora if session.chosen else []),
            {name: value for name, value in shared.items() if value is not None},
        )

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickled or copied result leaves the models behind."""
        return Objects, ()


@dataclass
class Run:
    results: Results
    folder: Path | None = None
    objects: Objects = field(default_factory=Objects)
    runtime: Runtime = field(default_factory=Runtime)
    told: Sequence[Notice] = ()
    """The warnings that were shown as it ran."""

    def catch_up(self, latest: Results | None) -> None:
        """Take in what other commands have added to the folder meanwhile."""
        if latest and _identity(latest) != _identity(self.results):
            message = "another audit has replaced this run meanwhile. Open it again"
            raise InputError(message, self.folder)
        for name, value in latest or ():
            setattr(self.results, name, value)


def open_run(run: str | Path) -> Run:
    path = results_path(run)
    results = read_run(path)
    if path.name != FILE_NAME:
        raise InputError(f"only a folder's {FILE_NAME} can be added to. Name the folder", path)
    return Run(results, path.parent)


def reopen(run: Run, asked: Selection, runtime: Runtime, chosen: Sequence[Checkpoint]) -> Session:
    """Refuses models and corpora that have changed since the audit."""
    from llm_triage.session.session import open_session

    results, session = run.results, open_session(request_of(run, asked, runtime, chosen))
    check_inputs(results, session)
    drawn = results.inputs and results.inputs.samples_fingerprint
    _unchanged(session.samples_fingerprint == drawn, "the tokenizer or its chat template has")
    for checkpoint in chosen:
        same = (
            session.fingerprint(session.checkpoints[checkpoint.name].read())
            == checkpoint.fingerprint
        )
        _unchanged(same, "this checkpoint has", checkpoint.source or checkpoint.name)
    return session


def request_of(
    run: Run, asked: Selection, runtime: Runtime, chosen: Sequence[Checkpoint]
) -> Request:
    """The audit's request with other evidence, valid in any working directory."""
    results, objects = run.results, run.objects
    inputs, protocol = _recorded(results, run.folder)
    lost: list[str] = [
        n for n in ("base", "tokenizer") if n in inputs.in_memory and getattr(objects, n) is None
    ]
    lost += [c.name for c in chosen if c.source is None and c.name not in objects.checkpoints]
    lost += [c.name for c in results.corpora if is_in_memory(c.source) and not objects.corpora]
    if lost:
        raise InputError(
            "was a Python object in the audit, so it cannot be opened again. Call `measure` on "
            "the result that `audit` returned, or save it to disk and audit the saved files",
            *lost,
        )

    def present(spec: str) -> str:
        found = where_now(spec, inputs)
        if not (Path(found).exists() or expand(Path(found))):
            raise InputError(f"the audit read this, but it is gone. {AUDIT_AGAIN}", spec)
        return found

    def model(loaded: object, spec: str | None) -> object:
        """Whatever could be a hub id is left to the loader."""
        if loaded is not None or spec is None:
            return loaded
        return present(spec) if spec.startswith(("/", ".", "~")) else where_now(spec, inputs)

    def corpus(info: CorpusInfo) -> object:
        if is_in_memory(info.source):
            return objects.corpora[info.role, info.name]
        return info.source if PREFIX.match(info.source) else Path(present(info.source))

    defaults = {key: value for key, value in objects.shared.items() if key not in asked.given}
    request = Request(
        base=model(objects.base, results.base.source),
        checkpoints={c.name: model(objects.checkpoints.get(c.name), c.source) for c in chosen},
        roles={
            role: {c.name: corpus(c) for c in results.corpora if c.role == role}
            for role in inputs.given_roles
        },
        benchmark=results.benchmark,
        data_dir=Path(present(inputs.data_dir)) if inputs.data_dir else None,
        tokenizer=model(objects.tokenizer, inputs.tokenizer),
        tags={c.name: c.tags for c in chosen},
        protocol=protocol,
        runtime=runtime,
        evidence=replace(asked, shared=asked.shared.model_copy(update=defaults)),
        out=run.folder,
        earlier=results,
        retained=objects.retained,
    )
    return settle(request) if asked.kinds else request


def _recorded(results: Results, run: Path | None) -> tuple[Inputs, Protocol]:
    if results.inputs is None or results.protocol is None:
        raise InputError(
            "does not record its models and corpora, as a shared copy or a table of shifts "
            "does not. Name a folder that `llm-triage audit --out` wrote",
            run or "the run",
        )
    return results.inputs, results.protocol


def choose(results: Results, names: Sequence[str]) -> list[Checkpoint]:
    known = {c.name: c for c in results.checkpoints}
    if not known:
        raise InputError("the run has no checkpoint. Name a run that `llm-triage audit` wrote")
    for name in names:
        if name not in known:
            raise InputError(f"the run has no such checkpoint. {suggestion(name, [*known])}", name)
    asked = [c for c in known.values() if c.name in names or not names]
    failed = [c.name for c in asked if c.status == "failed"]
    if failed and (names or len(failed) == len(asked)):
        raise InputError("failed in the audit. Fix it, and run the audit again", *failed)
    return [c for c in asked if c.status == "ok"]


def check_inputs(results: Results, session: Session) -> None:
    """Refuse a session whose base or corpora are not the run's, whatever their names."""
    before, now = ([(c.role, c.fingerprint) for c in x.corpora] for x in (results, session))
    changed = [c.source for c in results.corpora if (c.role, c.fingerprint) not in now]
    _unchanged(sorted(now) == sorted(before), "this corpus has", *changed)
    same = session.base_fingerprint == results.base.fingerprint
    _unchanged(same, "this model has", results.base.source)


def _unchanged(same: bool, what: str, *subjects: object) -> None:
    if not same:
        raise InputError(f"{what} changed since the audit. {AUDIT_AGAIN}", *subjects)


def _identity(results: Results) -> object:
    checkpoints = [(c.name, c.fingerprint) for c in results.checkpoints]
    return results.base, results.protocol, results.corpora, checkpoints
