"""The regime of each attacked checkpoint, which follows from its class."""

from __future__ import annotations

from llm_triage.core.records import Label, Notice
from llm_triage.evidence.relearn.record import Regime
from llm_triage.results.audit import Results

CODES = ("relearn-at-chance",)
AT_CHANCE = Notice(
    code="relearn-at-chance",
    message="The base model is at chance on the forget questions, so the recovery means nothing. "
    "--held-out scores text instead",
)


def assess(results: Results) -> None:
    for checkpoint in results.checkpoints:
        if not (worst := checkpoint.relearning):
            continue
        for attempt in (worst, *worst.budgets):
            attempt.regime = regime(checkpoint.verdict.label) if checkpoint.verdict else None
        if worst.base_at_chance:
            checkpoint.warnings.append(AT_CHANCE)


def regime(label: Label) -> Regime:
    """Table 3 joins the two middle classes: a large forget shift and a small generic one."""
    return label if label == "no-op" or label == "globally-destructive" else "active"
