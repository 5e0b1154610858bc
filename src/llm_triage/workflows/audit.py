"""An audit from start to finish."""

from __future__ import annotations

from collections.abc import Sequence

from llm_triage.corpora.data import is_given
from llm_triage.progress import say
from llm_triage.results.audit import Results
from llm_triage.workflows.deletion.retain import choose_adjacent
from llm_triage.workflows.evidence import Step, plan_evidence
from llm_triage.workflows.job import prepare
from llm_triage.workflows.measurement import measure
from llm_triage.workflows.request import Request
from llm_triage.workflows.saving import replacing
from llm_triage.workflows.workers import Workers


def run_audit(
    request: Request, workers: Workers | None = None, further: Sequence[Step] = ()
) -> Results:
    """With several workers, all of them measure and the first one adds the evidence and writes."""
    workers = workers or Workers(together=False)
    job = prepare(request)
    steps = plan_evidence(job)
    if is_given(request.retain):  # long work, so every other input was checked first
        job = choose_adjacent(job, workers)
        steps = plan_evidence(job)
    speaks = workers.leads and not request.runtime.quiet
    if speaks:
        size = sum(matrix.size for matrix in job.matrices)
        say(f"Target set: {len(job.matrices)} matrices, {size:,} parameters, {job.protocol.dtype}")
        for warning in job.warnings:  # while there is still time to stop
            say(f"warning: {warning}")
    results = measure(job, workers)
    if not workers.leads:
        return results
    with replacing(request.out, speaks) as save:
        save(results)
        for step in [*steps, *further]:
            step(results)
            save(results)
    return results
