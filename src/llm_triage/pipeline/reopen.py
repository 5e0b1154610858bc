"""From a finished run to the job that made it, for the commands that add to a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from llm_triage.core.settings import Protocol, Role, Runtime, suggestion
from llm_triage.data.hub import PREFIX
from llm_triage.data.sources import expand
from llm_triage.errors import InputError
from llm_triage.evidence.shifts.summary import samples_fingerprint
from llm_triage.pipeline.saving import save_run
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.inputs import Inputs
from llm_triage.results.io import FILE_NAME, read_results, results_path
from llm_triage.session.request import Request
from llm_triage.session.session import Session, prepare

AUDIT_AGAIN = "Restore it, or run the audit again"


@dataclass
class Record:
    """A run's folder and its results."""

    folder: Path
    results: Results

    def update(self, edit: Callable[[Results], None]) -> None:
        """Edit and save the results as they now are on disk, so other commands' additions stay."""
        latest = read_results(self.folder)
        if _identity(latest) != _identity(self.results):
            raise InputError(
                "another audit has replaced this run meanwhile. Run the command again", self.folder
            )
        edit(latest)
        save_run(latest, self.folder)
        self.results = latest


@dataclass
class Run(Record):
    session: Session
    """Holds the chosen checkpoints only."""

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The records of the chosen checkpoints."""
        return [c for c in self.results.checkpoints if c.name in self.session.checkpoints]


def reopen(run: str | Path, runtime: Runtime, names: Sequence[str] = ()) -> Run:
    """`names` chooses checkpoints. By default, all that did not fail."""
    record = open_record(run)
    return Run(record.folder, record.results, open_job(record, runtime, names))


def open_record(run: str | Path) -> Record:
    path = results_path(run)
    results = read_results(path)
    if path.name != FILE_NAME:
        raise InputError(f"only a folder's {FILE_NAME} can be added to. Name the folder", path)
    return Record(path.parent, results)


def open_job(record: Record, runtime: Runtime, names: Sequence[str] = ()) -> Session:
    results, chosen = record.results, choose(record.results, names)
    session = prepare(request_of(record, runtime, chosen))
    check_inputs(results, session)
    drawn = results.inputs and results.inputs.samples_fingerprint
    _same(samples_fingerprint(session), drawn, "the tokenizer or its chat template has")
    for checkpoint in chosen:
        now = session.fingerprint(session.checkpoints[checkpoint.name].read())
        _same(now, checkpoint.fingerprint, "this checkpoint has", checkpoint.source)
    return session


def request_of(record: Record, runtime: Runtime, chosen: Sequence[Checkpoint]) -> Request:
    """The audit's request without its further evidence, valid in any working directory."""
    results = record.results
    inputs, protocol = _recorded(results, record.folder)
    texts = [c.name for c in results.corpora if c.source.endswith("memory>")]
    if objects := [*inputs.in_memory, *(c.name for c in chosen if c.source is None), *texts]:
        raise InputError(
            "was a Python object in the audit, so it cannot be opened again. "
            "Save it to disk, and run the audit on the saved files",
            *objects,
        )

    def find(spec: str) -> str:
        """Where it was, else as it was typed: a hub id, or a path in a project that has moved."""
        before = Path(inputs.directory, Path(spec).expanduser())
        return str(before) if before.exists() or expand(before) else spec

    def present(spec: str) -> str:
        found = find(spec)
        if not (Path(found).exists() or expand(Path(found))):
            raise InputError(f"the audit read this, but it is gone. {AUDIT_AGAIN}", spec)
        return found

    def model(spec: str) -> str:
        """Whatever could be a hub id is left to the loader."""
        return present(spec) if spec.startswith(("/", ".", "~")) else find(spec)

    roles: dict[Role, object] = {
        role: {
            c.name: c.source if PREFIX.match(c.source) else Path(present(c.source))
            for c in results.corpora
            if c.role == role
        }
        for role in inputs.given_roles
    }
    return Request(
        base=model(results.base.source),
        checkpoints={c.name: model(c.source) for c in chosen if c.source},
        roles=roles,
        benchmark=results.benchmark,
        data_dir=Path(present(inputs.data_dir)) if inputs.data_dir else None,
        tokenizer=inputs.tokenizer and model(inputs.tokenizer),
        tags={c.name: c.tags for c in chosen},
        protocol=protocol,
        runtime=runtime,
        out=record.folder,
    )


def _recorded(results: Results, run: Path) -> tuple[Inputs, Protocol]:
    if results.inputs is None or results.protocol is None:
        raise InputError(
            "does not record its models and corpora, as a shared copy or a table of shifts "
            "does not. Name a folder that `llm-triage audit --out` wrote",
            run,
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
        raise InputError("failed in the audit. Mend it, and run the audit again", *failed)
    return [c for c in asked if c.status == "ok"]


def check_inputs(results: Results, session: Session) -> None:
    """Refuse a job whose base or corpora are not the run's, whatever their names."""
    before, now = ([(c.role, c.fingerprint) for c in x.corpora] for x in (results, session))
    changed = [c.source for c in results.corpora if (c.role, c.fingerprint) not in now]
    _same(sorted(now), sorted(before), "this corpus has", *changed)
    _same(session.base_fingerprint, results.base.fingerprint, "this model has", results.base.source)


def _same(now: object, before: object, what: str, *subjects: object) -> None:
    if now != before:
        raise InputError(f"{what} changed since the audit. {AUDIT_AGAIN}", *subjects)


def _identity(results: Results) -> object:
    checkpoints = [(c.name, c.fingerprint) for c in results.checkpoints]
    return results.base, results.protocol, results.corpora, checkpoints
