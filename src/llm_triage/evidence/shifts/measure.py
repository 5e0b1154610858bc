"""From an open session to each checkpoint's shifts and verdict."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from llm_triage.core.progress import logger
from llm_triage.core.records import Notice
from llm_triage.core.settings import Options, Role
from llm_triage.evidence.measurement import Joint
from llm_triage.evidence.shifts.confidence import add_blocks, add_matched
from llm_triage.evidence.shifts.rounding import base_rounding, on_rounding
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.summary import calibrated, on_trust
from llm_triage.evidence.shifts.units import Unit
from llm_triage.results.audit import Checkpoint, Results, Work
from llm_triage.session.model import Model
from llm_triage.session.session import Session
from llm_triage.verdict.record import Verdict
from llm_triage.verdict.rule import COMPARED, SURE, decide, looks_of


def plan(session: Session, options: Options) -> Joint:
    return Shifts(session)


class Shifts(Joint):
    def __init__(self, session: Session) -> None:
        self.session, self.scheduler = session, UnitScheduler(session)
        self.warnings = list(on_trust(session))

    def on_all(self, checkpoints: list[Checkpoint], results: Results) -> None:
        session, scheduler, started = self.session, self.scheduler, time.monotonic()
        size = sum(matrix.size for matrix in session.matrices)
        logger.info(
            f"Target set: {len(session.matrices)} matrices, {size:,} parameters, "
            f"{session.protocol.dtype}"
        )
        rounding = _measure_rounding(scheduler, results)
        looks, undecided = looks_of(session.protocol), checkpoints
        for done, look in pairwise([0, *looks]):
            models = [Model.of(session, checkpoint) for checkpoint in undecided]
            scheduler.run(models, partial(_is_within, range(done, look)))
            _conclude(undecided, scheduler, rounding, len(looks))
            undecided = [c for c in undecided if c.status == "ok" and not _is_settled(c)]
        for checkpoint in checkpoints:
            sums = scheduler.sums.get(checkpoint.name, {}).values()
            for reason in {one.plain_because for one in sums} - {None}:
                message = f"Measured by the plain path, which is slower, because {reason}"
                checkpoint.warnings.append(Notice(code="plain-path", message=message))
        measured = [one.measured for sums in scheduler.sums.values() for one in sums.values()]
        results.work = Work(
            units_computed=scheduler.computed,
            units_reused=scheduler.reused,
            base_reused=scheduler.base_reused,
            parameters=size,
            parameters_measured=max(measured, default=0),
            seconds=time.monotonic() - started,
        )


def _is_within(subsets: range, unit: Unit, model: Model) -> bool:
    return unit.subset in subsets


def _measure_rounding(scheduler: UnitScheduler, results: Results) -> float | None:
    """By the first worker, so that all of them come to the same verdicts."""
    session, workers = scheduler.session, scheduler.workers
    mine = base_rounding(session, scheduler.units) if workers.leads else None
    rounding: float | None = workers.exchange(mine)[0]
    results.warnings += (noisy := on_rounding(session, rounding))
    session.tell(noisy)
    return rounding


def _conclude(
    checkpoints: list[Checkpoint], scheduler: UnitScheduler, rounding: float | None, looks: int
) -> None:
    session = scheduler.session
    for checkpoint in checkpoints:
        if error := scheduler.errors.get(checkpoint.name):
            checkpoint.status, checkpoint.error = "failed", error
            checkpoint.corpora, checkpoint.verdict = [], None
        else:
            checkpoint.corpora = scheduler.shifts(checkpoint.name)
    if "cofi" not in session.protocol.metrics:
        return

    def judge(checkpoint: Checkpoint) -> Verdict:
        options = session.protocol, calibrated(session), rounding, looks
        checkpoint.verdict = decide(checkpoint.corpora, *options)
        return checkpoint.verdict

    sound = [checkpoint for checkpoint in checkpoints if checkpoint.status == "ok"]
    add_blocks(scheduler, sound)
    to_match: dict[Sequence[Role], list[Checkpoint]] = {}
    for checkpoint in sound:
        if (verdict := judge(checkpoint)).unlike_samples:
            to_match.setdefault(COMPARED[verdict.label], []).append(checkpoint)
    for roles, some in to_match.items():
        add_matched(session, some, roles)
        for checkpoint in some:
            judge(checkpoint)


def _is_settled(checkpoint: Checkpoint) -> bool:
    """Sure, or without a confidence that further subsets could give it."""
    if (verdict := checkpoint.verdict) is None or verdict.unlike_samples:
        return False
    return verdict.confidence is None or verdict.confidence >= SURE
