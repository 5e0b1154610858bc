"""Opening a stored run, whose passes have to meet today's rules."""

from __future__ import annotations

from pathlib import Path

from llm_triage.evidence.registry import parts
from llm_triage.results.audit import Results
from llm_triage.results.io import read_results


def read_run(run: str | Path) -> Results:
    """Every number stays as it was stored."""
    results = read_results(run)
    for review in parts("assess", "review"):
        review(results)
    return results
