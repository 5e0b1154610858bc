"""An audit from start to finish."""

from __future__ import annotations

from collections.abc import Sequence

from llm_triage.core.progress import logger, quietly
from llm_triage.data.data import is_given
from llm_triage.evidence.shifts.measure import measure
from llm_triage.pipeline.evidence import Step, plan_evidence
from llm_triage.pipeline.saving import replacing
from llm_triage.results.audit import Results
from llm_triage.session.request import Request
from llm_triage.session.retain import choose_adjacent
from llm_triage.session.session import prepare
from llm_triage.session.workers import Workers


def run_audit(
    request: Request, workers: Workers | None = None, further: Sequence[Step] = ()
) -> Results:
    """With several workers, all of them measure and the first one adds the evidence and writes."""
    workers = workers or Workers(together=False)
    with quietly(request.runtime.quiet or not workers.leads):
        return _audit(request, workers, further)


def _audit(request: Request, workers: Workers, further: Sequence[Step]) -> Results:
    session = prepare(request)
    steps = plan_evidence(session)
    if is_given(request.retain):  # long work, so every other input was checked first
        session = choose_adjacent(session, workers)
        steps = plan_evidence(session)
    speaks = workers.leads and not request.runtime.quiet
    if speaks:
        size = sum(matrix.size for matrix in session.matrices)
        logger.info(
            f"Target set: {len(session.matrices)} matrices, {size:,} parameters, "
            f"{session.protocol.dtype}"
        )
        for warning in session.warnings:  # while there is still time to stop
            logger.info(f"warning: {warning}")
    results = measure(session, workers)
    if not workers.leads:
        return results
    with replacing(request.out, speaks) as save:
        save(results)
        for step in [*steps, *further]:
            step(results)
            save(results)
    return results
