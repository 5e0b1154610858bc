"""How far a run's class can be trusted, from its protocol and its corpora."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.core.records import Notice
from llm_triage.session.session import Session
from llm_triage.verdict.rule import is_calibrated


def calibrated(session: Session) -> bool:
    return is_calibrated(session.protocol, session.base.shape.num_parameters())


def on_trust(session: Session) -> Iterator[Notice]:
    if "cofi" not in session.protocol.metrics:
        yield Notice(code="no-verdict", message="A verdict needs cofi among the --metrics")
        return
    single = [c.name for c, d in zip(session.corpora, session.draws, strict=True) if d.is_single]
    if single or (session.protocol.subsets == 1 and not all(d.whole for d in session.draws)):
        cause = "a corpus has one sample. Add text" if single else "there is one subset"
        message = f"Confidence was not measured, as {cause}" + ". --subsets 3 would" * (not single)
        yield Notice(code="no-interval", message=message, subjects=single)
    if not calibrated(session):
        unset = "--fisher sequence" if session.protocol.fisher == "sequence" else "this setting"
        message = (
            "The thresholds were set on models of 3B to 32B parameters with the default "
            f"protocol, not on {unset}. --controls shows the shifts that rounding "
            "and random updates give here"
        )
        yield Notice(code="uncalibrated", message=message)
