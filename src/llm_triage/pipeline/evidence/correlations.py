"""How the shifts and the matched behaviour go together across the checkpoints."""

from __future__ import annotations

from llm_triage.evidence.correlations.assess import correlations
from llm_triage.pipeline.evidence import Step
from llm_triage.results.audit import Results
from llm_triage.session.session import Session


def plan(session: Session) -> Step | None:
    evidence = session.request.evidence
    return _correlate if evidence.behaviour or any(evidence.questions.values()) else None


def _correlate(results: Results) -> None:
    results.correlations = correlations(results.checkpoints)
