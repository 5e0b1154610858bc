"""How the shifts and the matched behaviour go together across the checkpoints."""

from __future__ import annotations

from llm_triage.report.correlations import correlations
from llm_triage.results.audit import Results
from llm_triage.workflows.evidence import Step
from llm_triage.workflows.job import Job


def plan(job: Job) -> Step | None:
    evidence = job.request.evidence
    return _correlate if evidence.behaviour or any(evidence.questions.values()) else None


def _correlate(results: Results) -> None:
    results.correlations = correlations(results.checkpoints)
