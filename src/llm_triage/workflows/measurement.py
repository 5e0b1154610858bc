"""The heart of an audit: from a prepared job to shifts and verdicts."""

from __future__ import annotations

import time

from llm_triage.progress import progress, say
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.verdict import SURE, decide
from llm_triage.workflows.inspection import inspect
from llm_triage.workflows.job import Job
from llm_triage.workflows.ledger import Ledger
from llm_triage.workflows.rounding import base_rounding, on_rounding
from llm_triage.workflows.summary import calibrated, closing_warnings, corpus_result, summarise
from llm_triage.workflows.units import Unit, plan_units
from llm_triage.workflows.workers import Workers

QUICK_LOOKS = (2, 3, 5)  # subsets after which --quick may stop, besides the last


def measure(job: Job, workers: Workers | None = None) -> Results:
    started = time.monotonic()
    workers = workers or Workers(together=False)
    checkpoints = inspect_all(job, quiet=job.request.runtime.quiet or not workers.leads)
    units, ledger = plan_units(job), Ledger(job, workers)
    rounding = _measure_rounding(job, units, ledger)
    last = job.protocol.subsets
    looks = [*(n for n in QUICK_LOOKS if job.protocol.quick and n < last), last]
    undecided, done = checkpoints, 0
    for look in looks:
        undecided = [c for c in undecided if c.status == "ok" and not _is_settled(c)]
        if undecided:
            ledger.run([unit for unit in units if done <= unit.subset < look], undecided)
        for checkpoint in undecided:
            _conclude(job, checkpoint, units, ledger, len(looks), rounding)
        done = look
    for checkpoint in checkpoints:
        checkpoint.warnings += closing_warnings(checkpoint, ledger.sums[checkpoint.name])
    return summarise(job, checkpoints, ledger, time.monotonic() - started)


def inspect_all(job: Job, quiet: bool) -> list[Checkpoint]:
    checkpoints = []
    with progress("Comparing weights", len(job.checkpoints), quiet) as advance:
        for name in job.checkpoints:
            checkpoints.append(inspect(job, name))
            advance(1)
    return checkpoints


def _measure_rounding(job: Job, units: list[Unit], ledger: Ledger) -> float | None:
    """By the first worker, so that all of them come to the same verdicts."""
    workers = ledger.workers
    mine = base_rounding(ledger.runner, units) if workers.leads else None
    rounding: float | None = workers.exchange(mine)[0]
    for notice in on_rounding(job, rounding):
        job.warnings.append(notice)
        if workers.leads and not job.request.runtime.quiet:  # while there is still time to stop
            say(f"warning: {notice}")
    return rounding


def _conclude(
    job: Job,
    checkpoint: Checkpoint,
    units: list[Unit],
    ledger: Ledger,
    looks: int,
    rounding: float | None,
) -> None:
    if checkpoint.status == "failed":
        checkpoint.corpora, checkpoint.verdict = [], None
        return
    sums = ledger.sums[checkpoint.name]
    checkpoint.corpora = [corpus_result(corpus, units, sums) for corpus in job.corpora]
    if "cofi" in job.protocol.metrics:
        checkpoint.verdict = decide(checkpoint.corpora, job.protocol, calibrated(job), rounding)
        if checkpoint.verdict.confidence is not None:
            checkpoint.verdict.confidence **= looks  # Šidák: each look is a chance to stop wrongly


def _is_settled(checkpoint: Checkpoint) -> bool:
    """Sure, or without a confidence, which no further subset can mend."""
    if checkpoint.verdict is None:
        return False
    return checkpoint.verdict.confidence is None or checkpoint.verdict.confidence >= SURE
