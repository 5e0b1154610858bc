"""The harm finding, from the stored numbers alone."""

from __future__ import annotations

from llm_triage.evidence.harm.finding import decide_harm
from llm_triage.evidence.harm.record import Harm
from llm_triage.results.audit import Checkpoint, Results


def assess(results: Results) -> None:
    for checkpoint in results.checkpoints:
        if harm := checkpoint.harm:
            _add_questions(harm, checkpoint)
            decide_harm(harm)


def review(results: Results) -> None:
    """Withdraw each stored `none` that today's rule would not give."""
    for checkpoint in results.checkpoints:
        if checkpoint.harm:
            decide_harm(checkpoint.harm)


def _add_questions(harm: Harm, checkpoint: Checkpoint) -> None:
    """The accuracy on the audit's generic and adjacent questions, where it asked any."""
    for role, change in (("generic", harm.generic), ("adjacent", harm.adjacent)):
        if (asked := getattr(checkpoint.behaviour, role, None)) and asked.drop_interval:
            least, most = (drop * asked.base / 100 for drop in asked.drop_interval)
            change.questions_change = asked.checkpoint - asked.base
            change.questions_interval = -most, -least
