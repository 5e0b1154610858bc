"""Evidence beside the verdict. Each kind is a module with one function, `plan`.

`plan(job)` checks its inputs before any long work. It returns None if it was not asked for, or
else the step that adds its findings to the results once the shifts are measured and saved.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable

from llm_triage.results.audit import Results
from llm_triage.workflows.job import Job

Step = Callable[[Results], None]
KINDS: tuple[str, ...] = (
    # in the order that they run
    "validation",
    "controls",
    "next_band",
    "documents",
    "behaviour",
    "scores",
    "correlations",
)


def plan_evidence(job: Job) -> list[Step]:
    steps = [importlib.import_module(f"{__name__}.{kind}").plan(job) for kind in KINDS]
    return [step for step in steps if step is not None]
