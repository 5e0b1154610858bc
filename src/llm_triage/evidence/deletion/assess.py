"""The answer, from the stored numbers alone."""

from __future__ import annotations

from llm_triage.evidence.deletion.record import Deletion, Examination, Reason
from llm_triage.results.audit import Results

DAMAGED_LOSS = 0.75  # a sound model's is under 0.5
FEWEST_HOLDOUT_SECRETS = 8


def assess(results: Results) -> None:
    for checkpoint in results.checkpoints:
        if checkpoint.deletion:
            decide(checkpoint.deletion)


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
    model = found.model
    if model and (model.untied_by or model.unexplained or model.written or model.mostly_guessable):
        return "unexplained"
    if not found.accept_left_out and any(file.status != "read" for file in found.files):
        return "unread-files"
    if model is None:
        return "no-secrets"
    if model.relative_loss > DAMAGED_LOSS:
        return "damaged"
    if not model.enough:
        return "too-few-secrets"
    if found.untested_listed:
        return "untested-secrets"
    return "probe-failed" if model.failed else None
