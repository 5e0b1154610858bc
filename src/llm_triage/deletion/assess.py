"""The answer, from the stored numbers alone."""

from __future__ import annotations

from llm_triage.deletion.record import Deletion, Examination, Reason
from llm_triage.results.audit import Results

DAMAGED_LOSS = 0.75  # a sound model's is under 0.5
FEWEST_HOLDOUT_SECRETS = 8


def assess(results: Results) -> None:
    for checkpoint in results.checkpoints:
        if checkpoint.deletion:
            decide(checkpoint.deletion)


review = assess  # a stored answer is held to today's rules


def decide(found: Deletion) -> None:
    """A trace wins over whatever was not read or tested."""
    model, holdout = found.model, found.holdout
    found.found_by = model.found_by if model else None
    if model and holdout and _vouches(holdout):
        found.found_by = found.found_by or model.untied_by
    if found.found_by and holdout and holdout.found_by:
        found.found_by, found.reason = None, "holdout-flagged"
    else:
        found.reason = None if found.found_by else _reason(found)
    found.answer = "still-held" if found.found_by else "cannot-tell" if found.reason else "no-trace"


def _vouches(holdout: Examination) -> bool:
    """Numbers like these do not rank high by their form alone, so they need no tie to count."""
    clean = not (holdout.found_by or holdout.untied_by or holdout.unexplained)
    return clean and holdout.tested >= FEWEST_HOLDOUT_SECRETS


def _reason(found: Deletion) -> Reason | None:
    unread = not found.accept_left_out and any(file.status != "read" for file in found.files)
    if (model := found.model) is None:
        return "unread-files" if unread else "no-secrets"
    odd = model.untied_by or model.unexplained or model.written or model.mostly_guessable
    reasons: dict[Reason, object] = {
        "unexplained": odd,
        "unread-files": unread,
        "damaged": model.relative_loss > DAMAGED_LOSS,
        "too-few-secrets": not model.enough,
        "untested-secrets": found.untested_listed,
        "probe-failed": model.failed,
        "adapter": found.adapter,
        "light-effort": found.light_effort,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
