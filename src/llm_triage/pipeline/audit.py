"""An audit from start to finish."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llm_triage.core.progress import quietly
from llm_triage.core.records import add_new
from llm_triage.core.settings import Thresholds
from llm_triage.data.data import is_given
from llm_triage.errors import InputError
from llm_triage.evidence.kind import Kind
from llm_triage.evidence.registry import KINDS, settle
from llm_triage.pipeline.driver import (
    Planned,
    add_evidence,
    input_warnings,
    new_results,
    plan_evidence,
)
from llm_triage.pipeline.folder import AuditFolder, check_folder
from llm_triage.pipeline.measure import MEASURE
from llm_triage.pipeline.reopen import Objects, Run
from llm_triage.render.tables import csv_cell
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.request import Request
from llm_triage.session.retain import choose_adjacent
from llm_triage.session.session import Session, open_session
from llm_triage.session.workers import Workers

Step = Callable[[Results], None]


def open_audit(request: Request, workers: Workers | None = None) -> tuple[Session, Planned]:
    """Every check of the input."""
    request = settle(request)
    if not request.named_checkpoints() and any(KINDS[k].fields for k in request.evidence.kinds):
        raise InputError("there is no checkpoint. Name at least one after the base model")
    check_folder(request.out, request.evidence.kinds)
    session = open_session(request)
    session.workers = workers or session.workers
    return session, plan_evidence(session)


def run_audit(
    request: Request, workers: Workers | None = None, further: Sequence[Step] = ()
) -> Run:
    """With several workers, all share the evidence, and the first writes."""
    workers = workers or Workers.current()
    with quietly(request.runtime.quiet or not workers.leads):
        session, planned = open_audit(request, workers)
        with AuditFolder(request.out if workers.leads else None) as folder:
            if is_given(request.retain):  # long work, so every other input was checked first
                session = choose_adjacent(session)
                planned = plan_evidence(session)
            session.tell([*session.all_warnings(), *input_warnings(planned)])
            results = new_results(session)
            with folder.keeping_earlier():
                if workers.leads:
                    _keep_evidence(results, folder)
                    for step in further:
                        step(results)
                if planned:  # with what the first took over from its folder
                    results = workers.from_first(results, Results) or results
                add_evidence(session, planned, results, folder)
    return Run(results, request.out, Objects.of(session), request.runtime, session.told)


def _keep_evidence(results: Results, folder: AuditFolder) -> None:
    """Take over what was added to the folder's earlier run, where it still holds."""
    earlier, kept = folder.earlier(), set()
    if earlier and _subject(earlier) == _subject(results):
        same_protocol = _protocol(earlier) == _protocol(results)
        before = {(c.name, c.fingerprint): c for c in earlier.checkpoints if same_protocol}
        pairs = [(before.get((c.name, c.fingerprint)), c) for c in results.checkpoints]
        pairs = [(old, new) for old, new in pairs if old and new.status == "ok"]
        kept = {csv_cell(new.name) for _, new in pairs}
        for kind in (kind for kind in KINDS.values() if kind.help or kind.implied_by):
            for old, new in pairs:
                _take_over(old, new, kind.fields, kind)
            if pairs or kind.any_protocol:
                _take_over(earlier, results, kind.run_fields, kind)
        if pairs and results.command and earlier.command:
            added = [line for line in earlier.command.splitlines() if line.startswith(MEASURE)]
            results.command = "\n".join([results.command, *added])
    folder.kept_rows = kept


def _take_over(old: Any, new: Checkpoint | Results, fields: Sequence[str], kind: Kind) -> None:
    for field in fields:
        setattr(new, field, getattr(old, field))
    add_new(new.warnings, (notice for notice in old.warnings if notice.code in kind.warnings))


def _subject(results: Results) -> object:
    return results.base.fingerprint, sorted((c.role, c.fingerprint) for c in results.corpora)


def _protocol(results: Results) -> object:
    """The thresholds aside, as what follows from them is derived."""
    options = results.protocol and results.protocol.model_dump(exclude={*Thresholds.model_fields})
    drawn = results.inputs and results.inputs.samples_fingerprint
    return options, drawn, [corpus.name for corpus in results.corpora]
