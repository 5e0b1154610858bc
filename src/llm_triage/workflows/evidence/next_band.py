"""After --retain: would the next documents out have given the same class?"""

from __future__ import annotations

import copy
from functools import partial

from llm_triage.corpora.corpus import Corpus
from llm_triage.corpora.data import is_given
from llm_triage.corpora.sampling import draw
from llm_triage.models.embedder import Embedder
from llm_triage.results.audit import Results
from llm_triage.results.deletion import NextBand
from llm_triage.results.fields import Notice
from llm_triage.verdict import decide
from llm_triage.workflows.evidence import Step
from llm_triage.workflows.job import Job
from llm_triage.workflows.ledger import Ledger
from llm_triage.workflows.summary import calibrated, corpus_result
from llm_triage.workflows.units import plan_units
from llm_triage.workflows.workers import Workers


def plan(job: Job) -> Step | None:
    if job.chosen is not None:
        return partial(_measure, job, job.chosen.next_band) if job.chosen.next_band else None
    if is_given(job.request.retain):  # before the choice, where a dry run ends
        Embedder(job.request.evidence.embedder, job.request.runtime)
    return None


def _measure(job: Job, band: list[Corpus], results: Results) -> None:
    """Only the band's own CoFi is new: the forget and generic shifts stand."""
    classed = [checkpoint for checkpoint in results.checkpoints if checkpoint.verdict]
    if not classed:
        return
    outer = copy.copy(job)
    outer.protocol = job.protocol.model_copy(update={"metrics": ("cofi",)})
    outer.corpora = band
    outer.draws = [draw(corpus, job.encoder, job.protocol) for corpus in band]
    units, ledger = plan_units(outer), Ledger(outer, Workers(together=False))
    trials = [checkpoint.model_copy() for checkpoint in classed]  # a failure here is not theirs
    ledger.run(units, trials)
    for checkpoint, trial in zip(classed, trials, strict=True):
        if trial.error or checkpoint.verdict is None:
            message = f"The next band was not measured: {trial.error and trial.error.message}"
            checkpoint.warnings.append(Notice(code="next-band-failed", message=message))
            continue
        corpora = [corpus for corpus in checkpoint.corpora if corpus.role != "adjacent"]
        corpora += [corpus_result(corpus, units, ledger.sums[trial.name]) for corpus in band]
        verdict = decide(corpora, job.protocol, calibrated(job), checkpoint.verdict.rounding)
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
