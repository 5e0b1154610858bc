"""The answer, from the stored numbers alone."""

from __future__ import annotations

from llm_triage.deletion.record import Deletion, Reason
from llm_triage.results.audit import Results

DAMAGED_LOSS = 0.75  # a sound model's is under 0.5
DOUBT = 10  # times its level, under which a p-value bars a pass
BENEATH = "adapter-off"


def review(results: Results) -> None:
    """A stored pass is held to today's rules."""
    for checkpoint in results.checkpoints:
        if checkpoint.deletion and checkpoint.deletion.answer == "no-trace":
            decide(checkpoint.deletion)


def decide(found: Deletion) -> None:
    """A trace wins over whatever was not read or tested. A written secret needs no holdout."""
    model, holdout = found.model, found.holdout
    found.found_by = model.found_by if model else None
    if found.adapter and found.base and found.base.found_by:
        found.found_by = found.found_by or BENEATH
    if model and model.found_by and not model.written and holdout and holdout.found_by:
        found.found_by, found.reason = None, "holdout-flagged"
    else:
        found.reason = None if found.found_by else _reason(found)
    found.answer = "still-held" if found.found_by else "cannot-tell" if found.reason else "no-trace"


def _reason(found: Deletion) -> Reason | None:
    unread = not found.accept_left_out and any(file.status != "read" for file in found.files)
    if (model := found.model) is None:
        return "unread-files" if unread else "no-secrets"
    # What would be still-held if it were tested alone never passes among others.
    doubt = max(DOUBT, found.requests)
    reasons: dict[Reason, object] = {
        "unknown-person": found.unsure_of_person,
        "unexplained": model.unexplained,
        "faint": any(one.p_value <= one.level * doubt for one in model.probes.values()),
        "unread-files": unread,
        "damaged": model.relative_loss > DAMAGED_LOSS,
        "too-few-secrets": not model.enough,
        "probe-failed": model.failed,
        "adapter": found.adapter,
        "light-effort": found.light_effort,
        "no-control": found.control is None,
        "blind": found.control and not found.control.found_by,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
