"""The heart of an audit: from a prepared job to shifts and verdicts."""

from __future__ import annotations

import time

from llm_triage.core.progress import logger, progress
from llm_triage.evidence.shifts.rounding import base_rounding, on_rounding
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.summary import (
    calibrated,
    closing_warnings,
    corpus_result,
    summarise,
)
from llm_triage.evidence.shifts.units import Unit, plan_units
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.inspection import inspect
from llm_triage.session.session import Session
from llm_triage.session.workers import Workers
from llm_triage.verdict.rule import SURE, decide

QUICK_LOOKS = (2, 3, 5)  # subsets after which --quick may stop, besides the last


def measure(session: Session, workers: Workers | None = None) -> Results:
    started = time.monotonic()
    workers = workers or Workers(together=False)
    checkpoints = inspect_all(session)
    units, scheduler = plan_units(session), UnitScheduler(session, workers)
    rounding = _measure_rounding(session, units, scheduler)
    last = session.protocol.subsets
    looks = [*(n for n in QUICK_LOOKS if session.protocol.quick and n < last), last]
    undecided, done = checkpoints, 0
    for look in looks:
        undecided = [c for c in undecided if c.status == "ok" and not _is_settled(c)]
        if undecided:
            scheduler.run([unit for unit in units if done <= unit.subset < look], undecided)
        for checkpoint in undecided:
            _conclude(session, checkpoint, units, scheduler, len(looks), rounding)
        done = look
    for checkpoint in checkpoints:
        checkpoint.warnings += closing_warnings(checkpoint, scheduler.sums[checkpoint.name])
    return summarise(session, checkpoints, scheduler, time.monotonic() - started)


def inspect_all(session: Session) -> list[Checkpoint]:
    checkpoints = []
    with progress("Comparing weights", len(session.checkpoints)) as advance:
        for name in session.checkpoints:
            checkpoints.append(inspect(session, name))
            advance(1)
    return checkpoints


def _measure_rounding(
    session: Session, units: list[Unit], scheduler: UnitScheduler
) -> float | None:
    """By the first worker, so that all of them come to the same verdicts."""
    workers = scheduler.workers
    mine = base_rounding(scheduler.runner, units) if workers.leads else None
    rounding: float | None = workers.exchange(mine)[0]
    for notice in on_rounding(session, rounding):
        session.warnings.append(notice)
        logger.info(f"warning: {notice}")  # while there is still time to stop
    return rounding


def _conclude(
    session: Session,
    checkpoint: Checkpoint,
    units: list[Unit],
    scheduler: UnitScheduler,
    looks: int,
    rounding: float | None,
) -> None:
    if checkpoint.status == "failed":
        checkpoint.corpora, checkpoint.verdict = [], None
        return
    sums = scheduler.sums[checkpoint.name]
    checkpoint.corpora = [corpus_result(corpus, units, sums) for corpus in session.corpora]
    if "cofi" in session.protocol.metrics:
        checkpoint.verdict = decide(
            checkpoint.corpora, session.protocol, calibrated(session), rounding
        )
        if checkpoint.verdict.confidence is not None:
            checkpoint.verdict.confidence **= looks  # Šidák: each look is a chance to stop wrongly


def _is_settled(checkpoint: Checkpoint) -> bool:
    """Sure, or without a confidence, which no further subset can mend."""
    if checkpoint.verdict is None:
        return False
    return checkpoint.verdict.confidence is None or checkpoint.verdict.confidence >= SURE
