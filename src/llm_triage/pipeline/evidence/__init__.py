"""Evidence beside the verdict. Each kind is a module with one function, `plan`.

`plan(job)` checks its inputs before any long work. It returns None if it was not asked for, or
else the step that adds its findings to the results once the shifts are measured and saved.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable

from llm_triage.results.audit import Results
from llm_triage.session.session import Session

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


def plan_evidence(session: Session) -> list[Step]:
    steps = [importlib.import_module(_home(kind)).plan(session) for kind in KINDS]
    return [step for step in steps if step is not None]


def _home(kind: str) -> str:
    own = kind in ("validation", "documents", "correlations")
    return f"{__name__}.{kind}" if own else f"llm_triage.evidence.{kind}.measure"
