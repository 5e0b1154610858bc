"""Measuring CoFi on the further samples of `resampling`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from llm_triage.core.settings import Role
from llm_triage.core.statistics import estimate
from llm_triage.curvature.shift import shift
from llm_triage.data.corpus import Corpus
from llm_triage.evidence.shifts.resampling import Subsets, blocks_of, matched, needs_blocks
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.units import Sums, Unit, plan_units, unit_of, with_blocks
from llm_triage.results.audit import Checkpoint
from llm_triage.session.model import Model
from llm_triage.session.session import Session
from llm_triage.verdict.record import Shift


def block_units(session: Session, units: Sequence[Unit] = ()) -> list[list[Unit]]:
    """For each corpus, the blocks that take passes of their own. They cost one more subset."""
    firsts = _firsts(units or plan_units(session))
    return [
        _blocks(session, first, drawn.subsets) if _is_measurable(session) else []
        for first, drawn in zip(firsts, session.draws, strict=False)
    ]


def _firsts(units: Sequence[Unit]) -> list[Unit]:
    return [unit for unit in units if unit.metric == "cofi" and not unit.subset]


def _is_measurable(session: Session) -> bool:
    return session.protocol.subsets > 1 or all(drawn.whole for drawn in session.draws)


def _blocks(session: Session, first: Unit, drawn: Subsets) -> list[Unit]:
    if first.blocks.count or not needs_blocks(first.corpus, drawn, session.protocol):
        return []
    return _units(session, first.corpus, blocks_of(first.samples, session.protocol.seed), "block")


def _units(session: Session, corpus: Corpus, subsets: Subsets, label: str) -> list[Unit]:
    units = (unit_of(session, "cofi", corpus, at, one) for at, one in enumerate(subsets))
    return [replace(unit, label=label, keeps_base=False) for unit in units]


def add_blocks(scheduler: UnitScheduler, checkpoints: Sequence[Checkpoint]) -> None:
    session = scheduler.session
    if not _is_measurable(session):
        return
    firsts = _firsts(scheduler.units)
    for checkpoint, found in _measure(session, checkpoints, block_units(session, firsts)):
        for corpus, first, apart in zip(checkpoint.corpora, firsts, found, strict=True):
            assert corpus.sampling
            within = scheduler.sums[checkpoint.name][first.id].blocks
            corpus.sampling.blocks = within or _shifts(apart)


def add_matched(session: Session, checkpoints: Sequence[Checkpoint], roles: Sequence[Role]) -> None:
    """On as many subsets as the checkpoints have, which --quick keeps alike."""
    places = [at for at, corpus in enumerate(session.corpora) if corpus.role in roles]
    depth = max(len(c.cofi.subsets) for c in checkpoints[0].corpora if c.cofi)
    cut = matched([session.draws[at].subsets[:depth] for at in places], session.protocol.seed)
    units = []
    for at, subsets in zip(places, cut, strict=True):
        corpus, drawn = session.corpora[at], session.draws[at].subsets
        own = [with_blocks(u, drawn, session) for u in _units(session, corpus, subsets, "matched")]
        units += [own, _blocks(session, own[0], drawn)]
    for checkpoint, found in _measure(session, checkpoints, units):
        for at, subsets, sums, apart in zip(places, cut, found[::2], found[1::2], strict=True):
            result = checkpoint.corpora[at]
            assert result.sampling
            tokens = sum(sum(sample.scored) for sample in subsets[0]) / len(subsets[0])
            blocks = sums[0].blocks or _shifts(apart)
            update = {"samples": len(subsets[0]), "tokens": tokens, "blocks": blocks}
            sampling, cofi = result.sampling.model_copy(update=update), estimate(_shifts(sums))
            result.matched = Shift(role=result.role, cofi=cofi, sampling=sampling)


def _shifts(sums: Sequence[Sums]) -> list[float]:
    return [shift(one.change, one.base) for one in sums]


def _measure(
    session: Session, checkpoints: Sequence[Checkpoint], units: list[list[Unit]]
) -> list[tuple[Checkpoint, list[list[Sums]]]]:
    """Each unit's sums, for the checkpoints that fail on none."""
    if not (checkpoints and any(units)):
        return [(checkpoint, [[] for _ in units]) for checkpoint in checkpoints]
    scheduler = UnitScheduler(session, [unit for some in units for unit in some])
    scheduler.run([Model.of(session, c) for c in checkpoints], lambda unit, model: True)
    sums = ((c, scheduler.sums[c.name]) for c in checkpoints if c.name not in scheduler.errors)
    return [(checkpoint, [[own[u.id] for u in some] for some in units]) for checkpoint, own in sums]
