"""After --retain: would the next documents out have given the same class?"""

from __future__ import annotations

import copy
from functools import partial

from llm_triage.core.records import Notice
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import is_given
from llm_triage.data.sampling import draw
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.summary import calibrated, corpus_result
from llm_triage.evidence.shifts.units import plan_units
from llm_triage.models.embedder import Embedder
from llm_triage.pipeline.evidence import Step
from llm_triage.results.audit import Results
from llm_triage.results.deletion import NextBand
from llm_triage.session.session import Session
from llm_triage.session.workers import Workers
from llm_triage.verdict.rule import decide


def plan(session: Session) -> Step | None:
    if session.chosen is not None:
        return (
            partial(_measure, session, session.chosen.next_band)
            if session.chosen.next_band
            else None
        )
    if is_given(session.request.retain):  # before the choice, where a dry run ends
        Embedder(session.request.evidence.embedder, session.request.runtime)
    return None


def _measure(session: Session, band: list[Corpus], results: Results) -> None:
    """Only the band's own CoFi is new: the forget and generic shifts stand."""
    classed = [checkpoint for checkpoint in results.checkpoints if checkpoint.verdict]
    if not classed:
        return
    outer = copy.copy(session)
    outer.protocol = session.protocol.model_copy(update={"metrics": ("cofi",)})
    outer.corpora = band
    outer.draws = [draw(corpus, session.encoder, session.protocol) for corpus in band]
    units, scheduler = plan_units(outer), UnitScheduler(outer, Workers(together=False))
    trials = [checkpoint.model_copy() for checkpoint in classed]  # a failure here is not theirs
    scheduler.run(units, trials)
    for checkpoint, trial in zip(classed, trials, strict=True):
        if trial.error or checkpoint.verdict is None:
            message = f"The next band was not measured: {trial.error and trial.error.message}"
            checkpoint.warnings.append(Notice(code="next-band-failed", message=message))
            continue
        corpora = [corpus for corpus in checkpoint.corpora if corpus.role != "adjacent"]
        corpora += [corpus_result(corpus, units, scheduler.sums[trial.name]) for corpus in band]
        verdict = decide(
            corpora, session.protocol, calibrated(session), checkpoint.verdict.rounding
        )
        checkpoint.next_band = NextBand(
            adjacent=verdict.adjacent,
            adjacency_gap=verdict.adjacency_gap,
            label=verdict.label,
            confidence=verdict.confidence,
            same_class=verdict.label == checkpoint.verdict.label,
        )
        if not checkpoint.next_band.same_class:
            message = (
                "The class depends on where the line was drawn: with the next documents out "
                f"as the adjacent corpus, it is {verdict.label}"
            )
            checkpoint.warnings.append(Notice(code="depends-on-band", message=message))
