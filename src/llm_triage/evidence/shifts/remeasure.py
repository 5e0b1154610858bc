"""Measuring again beside a finished audit: other models, or the same ones under other options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from llm_triage.core.settings import ROLES
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.summary import corpus_result
from llm_triage.evidence.shifts.units import Unit
from llm_triage.results.audit import Checkpoint
from llm_triage.session.request import Request
from llm_triage.session.session import Session, prepare
from llm_triage.session.workers import Workers


def sibling(session: Session, **fields: Any) -> Session:
    """`session` with other fields. It shares the base's hashes, which are slow to compute."""
    other = replace(session, **fields)
    other.fingerprint = session.fingerprint
    return other


def under(session: Session, **options: Any) -> Session:
    """`session` with other options of the protocol, planned afresh. No file is read again."""
    request = Request(
        session.base,
        session.checkpoints,
        {role: [corpus for corpus in session.corpora if corpus.role == role] for role in ROLES},
        tokenizer=session.encoder.tokenizer,
        protocol=session.protocol.model_copy(update={"quick": False, **options}),
        runtime=session.request.runtime,
    )
    session.placement.clear()  # so that the new plan finds the memory free
    other = prepare(request)
    other.fingerprint = session.fingerprint
    return other


def subsets_measured(checkpoint: Checkpoint) -> int:
    """Fewer than the protocol's if --quick stopped early."""
    estimates = (e for c in checkpoint.corpora for e in (c.cofi, c.chess, c.log10_ppl_ratio) if e)
    return max(len(estimate.subsets) for estimate in estimates)


def remeasure(
    session: Session,
    units: Sequence[Unit],
    models: Sequence[Checkpoint],
    wanted: Callable[[Unit, Checkpoint], bool],
) -> UnitScheduler:
    """Fill in each model's `corpora` from the units that it wants, or else its `error`."""
    scheduler = UnitScheduler(session, Workers(together=False))
    turns: dict[tuple[str, ...], list[Unit]] = {}
    for unit in units:
        turns.setdefault(tuple(m.name for m in models if wanted(unit, m)), []).append(unit)
    for names, theirs in turns.items():
        if alive := [model for model in models if model.name in names and not model.error]:
            scheduler.run(theirs, alive)
    for model in models:
        sums = {} if model.error else scheduler.sums[model.name]
        model.corpora = [corpus_result(corpus, units, sums) for corpus in session.corpora]
    return scheduler
