"""Measuring CoFi on the further samples of `resampling`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from llm_triage.core.settings import Role
from llm_triage.core.statistics import estimate
from llm_triage.curvature.shift import shift
from llm_triage.data.corpus import Corpus
from llm_triage.evidence.shifts.resampling import Subsets, blocks_of, matched, sampling_of
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.units import Unit, unit_of
from llm_triage.results.audit import Checkpoint
from llm_triage.session.model import Model
from llm_triage.session.session import Session
from llm_triage.verdict.record import Shift
from llm_triage.verdict.uncertainty import BLOCKS_FROM


def block_units(session: Session) -> list[list[Unit]]:
    """For each corpus. Together they cost one more subset."""
    protocol = session.protocol
    measurable = protocol.subsets > 1 or all(drawn.whole for drawn in session.draws)
    return [
        _blocks(session, corpus, drawn.subsets, drawn.subsets)
        if measurable and "cofi" in protocol.metrics
        else []
        for corpus, drawn in zip(session.corpora, session.draws, strict=True)
    ]


def _blocks(session: Session, corpus: Corpus, drawn: Subsets, used: Subsets) -> list[Unit]:
    if sampling_of(corpus, drawn, session.protocol).share <= BLOCKS_FROM:
        return []
    return _units(session, corpus, blocks_of(used[0], session.protocol.seed), "block")


def _units(session: Session, corpus: Corpus, subsets: Subsets, label: str) -> list[Unit]:
    units = (unit_of(session, "cofi", corpus, at, one) for at, one in enumerate(subsets))
    return [replace(unit, label=label, keeps_base=False) for unit in units]


def add_blocks(session: Session, checkpoints: Sequence[Checkpoint]) -> None:
    units = block_units(session)
    for checkpoint, found in _measure(session, checkpoints, units):
        for corpus, blocks in zip(checkpoint.corpora, found, strict=True):
            assert corpus.sampling
            corpus.sampling.blocks = blocks


def add_matched(session: Session, checkpoints: Sequence[Checkpoint], roles: Sequence[Role]) -> None:
    """On as many subsets as the checkpoints have, which --quick keeps alike."""
    places = [at for at, corpus in enumerate(session.corpora) if corpus.role in roles]
    depth = max(len(c.cofi.subsets) for c in checkpoints[0].corpora if c.cofi)
    cut = matched([session.draws[at].subsets[:depth] for at in places], session.protocol.seed)
    units = []
    for at, subsets in zip(places, cut, strict=True):
        corpus, drawn = session.corpora[at], session.draws[at].subsets
        units += [
            _units(session, corpus, subsets, "matched"),
            _blocks(session, corpus, drawn, subsets),
        ]
    for checkpoint, found in _measure(session, checkpoints, units):
        for at, subsets, shifts, blocks in zip(places, cut, found[::2], found[1::2], strict=True):
            result = checkpoint.corpora[at]
            assert result.sampling
            tokens = sum(sum(sample.scored) for sample in subsets[0]) / len(subsets[0])
            own = {"samples": len(subsets[0]), "tokens": tokens, "blocks": blocks}
            sampling = result.sampling.model_copy(update=own)
            result.matched = Shift(role=result.role, cofi=estimate(shifts), sampling=sampling)


def _measure(
    session: Session, checkpoints: Sequence[Checkpoint], units: list[list[Unit]]
) -> list[tuple[Checkpoint, list[list[float]]]]:
    """Each unit's shift, for the checkpoints that fail on none."""
    if not (checkpoints and any(units)):
        return []
    scheduler = UnitScheduler(session, [unit for some in units for unit in some])
    scheduler.run([Model.of(session, c) for c in checkpoints], lambda unit, model: True)
    sums = ((c, scheduler.sums[c.name]) for c in checkpoints if c.name not in scheduler.errors)
    return [
        (checkpoint, [[shift(own[u.id].change, own[u.id].base) for u in some] for some in units])
        for checkpoint, own in sums
    ]
