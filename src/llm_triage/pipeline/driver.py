"""The one loop of evidence: base, reference and checkpoints, with progress, failures and saving."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.core.progress import logger
from llm_triage.core.records import Notice, add_new
from llm_triage.evidence.kind import Kind, Row
from llm_triage.evidence.measurement import Joint, Measurement, warn_on_failure
from llm_triage.evidence.registry import KINDS, assess
from llm_triage.pipeline.folder import AuditFolder
from llm_triage.render.tables import csv_cell
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.description import describe
from llm_triage.session.inspection import inspect_all
from llm_triage.session.model import Model, sound_checkpoints
from llm_triage.session.session import Session, now

Planned = dict[str, Measurement]
FINDINGS = ("knowledge", "shifts")


def plan_evidence(session: Session) -> Planned:
    """Check the inputs of each kind that was asked for. No model runs."""
    planned: Planned = {}
    for name, options in session.request.evidence.kinds.items():
        if (plan := KINDS[name].part("measure", "plan")) and (
            measurement := plan(session, options)
        ):
            planned[name] = measurement
            measurement.uses_reference = (
                measurement.uses_reference and session.reference is not None
            )
    return planned


def input_warnings(planned: Planned) -> list[Notice]:
    return [notice for measurement in planned.values() for notice in measurement.warnings]


def new_results(session: Session) -> Results:
    """The run's inputs and a look at each checkpoint's weights, so far with no evidence."""
    return describe(session).model_copy(update={"checkpoints": inspect_all(session)})


def add_evidence(session: Session, planned: Planned, results: Results, folder: AuditFolder) -> None:
    """What is finished is saved, however this ends. The findings wait for no later kind."""
    measured, last = not planned, next(reversed(planned), None)
    try:
        for name, measurement in planned.items():
            for _ in _measure(session, KINDS[name], measurement, results, folder):
                measured = True
                assess(results)
                folder.save_if_due(results)
            measured = True
            if name in FINDINGS and name != last:
                assess(results)
                folder.save(results)
                _announce(name, results, folder)
    finally:
        if measured:  # else the folder stays as it was
            results.environment |= {} if session.request.earlier else {"finished": now()}
            assess(results)
            folder.save(results)


def _announce(kind: str, results: Results, folder: AuditFolder) -> None:
    for one in results.checkpoints:
        if kind == "knowledge" and one.knowledge and one.harm:
            logger.info(f"{one.name}: knowledge={one.knowledge.finding}, harm={one.harm.finding}")
    if folder.path:
        logger.info(f"Saved the {kind} in {folder.path}. The other evidence follows")


def _measure(
    session: Session, kind: Kind, measurement: Measurement, results: Results, folder: AuditFolder
) -> Iterator[None]:
    """Yields after each model, where the results can be saved."""
    checkpoints = sound_checkpoints(session, results)
    if kind.fields and not checkpoints:
        return
    shared = {code for other in KINDS.values() if other is not kind for code in other.warnings}
    outdated = {kind.failed, *kind.warnings} - shared
    for warnings in (results.warnings, *(checkpoint.warnings for checkpoint in checkpoints)):
        warnings[:] = [notice for notice in warnings if notice.code not in outdated]
    add_new(results.warnings, measurement.warnings)
    if isinstance(measurement, Joint):
        measurement.on_all(checkpoints, results)
        return
    total = measurement.total_cost(len(checkpoints), measurement.uses_reference)
    with session.runner.showing(measurement.label, total):
        on_base: list[Notice] = []
        with warn_on_failure(on_base, kind, "The base model"):
            measurement.on_base(Model.base(session), results)
        told = session.workers.exchange([notice.model_dump() for notice in on_base])
        if on_base := [Notice(**notice) for own in told for notice in own]:
            for owner in checkpoints if kind.fields else [results]:
                add_new(owner.warnings, on_base)
            return
        if measurement.uses_reference and (reference := Model.reference(session)):
            with warn_on_failure(results.warnings, kind, "The reference"):
                measurement.on_reference(reference, results)
        rows: dict[object, list[Row]] = {}
        try:
            for start in range(0, len(checkpoints), session.workers.count):
                turn = checkpoints[start : start + session.workers.count]
                rows |= _take_turn(session, kind, measurement, turn)
                yield
        finally:
            if kind.csv and rows:
                folder.replace_rows(
                    kind.csv,
                    lambda row: row.get("checkpoint") in rows and measurement.owns(row),
                    [row for own in rows.values() for row in own],
                )


def _take_turn(
    session: Session, kind: Kind, measurement: Measurement, checkpoints: list[Checkpoint]
) -> dict[object, list[Row]]:
    """Each worker measures one. Afterwards all of them have every record, and its rows."""
    workers = session.workers
    rows: dict[object, list[Row]] = {}
    record = None
    for mine in checkpoints[workers.rank : workers.rank + 1]:
        with warn_on_failure(mine.warnings, kind, "It"):
            found = measurement.on_checkpoint(Model.of(session, mine), mine)
            named = ({**row, "checkpoint": mine.name} for row in found or ())
            rows[csv_cell(mine.name)] = [
                {column: row.get(column) for column in measurement.columns} for row in named
            ]
        record = mine.model_dump(mode="json") if workers.count > 1 else None
    told = workers.exchange([record, rows])
    for rank, (checkpoint, (record, _)) in enumerate(zip(checkpoints, told, strict=False)):
        for field, value in Checkpoint.model_validate(record) if rank != workers.rank else ():
            setattr(checkpoint, field, value)
    return {name: own for _, some in told for name, own in some.items()}
