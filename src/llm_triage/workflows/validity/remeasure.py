"""Measuring again beside a finished audit: other models, or the same ones under other options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from llm_triage.results.audit import Checkpoint
from llm_triage.settings import ROLES
from llm_triage.workflows.job import Job, prepare
from llm_triage.workflows.ledger import Ledger
from llm_triage.workflows.request import Request
from llm_triage.workflows.summary import corpus_result
from llm_triage.workflows.units import Unit
from llm_triage.workflows.workers import Workers


def sibling(job: Job, **fields: Any) -> Job:
    """`job` with other fields. It shares the base's hashes, which are slow to compute."""
    other = replace(job, **fields)
    other.fingerprint = job.fingerprint
    return other


def under(job: Job, **options: Any) -> Job:
    """`job` with other options of the protocol, planned afresh. No file is read again."""
    request = Request(
        job.base,
        job.checkpoints,
        {role: [corpus for corpus in job.corpora if corpus.role == role] for role in ROLES},
        tokenizer=job.encoder.tokenizer,
        protocol=job.protocol.model_copy(update={"quick": False, **options}),
        runtime=job.request.runtime,
    )
    job.stage.clear()  # so that the new plan finds the memory free
    other = prepare(request)
    other.fingerprint = job.fingerprint
    return other


def subsets_measured(checkpoint: Checkpoint) -> int:
    """Fewer than the protocol's if --quick stopped early."""
    estimates = (e for c in checkpoint.corpora for e in (c.cofi, c.chess, c.log10_ppl_ratio) if e)
    return max(len(estimate.subsets) for estimate in estimates)


def remeasure(
    job: Job,
    units: Sequence[Unit],
    models: Sequence[Checkpoint],
    wanted: Callable[[Unit, Checkpoint], bool],
) -> Ledger:
    """Fill in each model's `corpora` from the units that it wants, or else its `error`."""
    ledger = Ledger(job, Workers(together=False))
    turns: dict[tuple[str, ...], list[Unit]] = {}
    for unit in units:
        turns.setdefault(tuple(m.name for m in models if wanted(unit, m)), []).append(unit)
    for names, theirs in turns.items():
        if alive := [model for model in models if model.name in names and not model.error]:
            ledger.run(theirs, alive)
    for model in models:
        sums = {} if model.error else ledger.sums[model.name]
        model.corpora = [corpus_result(corpus, units, sums) for corpus in job.corpora]
    return ledger
