"""The unit of work: one metric on one subset of one corpus."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from pydantic import Field

from llm_triage.core.cache import key_of
from llm_triage.core.records import Record
from llm_triage.core.settings import GAUSS_NEWTON
from llm_triage.curvature import perplexity
from llm_triage.curvature.blocks import Blocks
from llm_triage.curvature.hessian import hessian_groups
from llm_triage.data.corpus import Corpus
from llm_triage.data.encoding import Sample, contents
from llm_triage.errors import InputError
from llm_triage.evidence.shifts.resampling import Subsets, needs_blocks, runs_of
from llm_triage.inference.batches import tokens
from llm_triage.models.devices import device_kind
from llm_triage.session.session import Session

ALGORITHM = 3  # raise it when a change moves any number, so that no older entry is reused


class Sums(Record):
    """What a unit leaves for one checkpoint."""

    change: list[float]
    """‖v(θ) − v(θ′)‖² for each matrix. For perplexity, the checkpoint's mean NLL alone."""
    base: list[float]
    """‖v(θ)‖² for each matrix, or the base's mean NLL."""
    blocks: list[float] = Field(default_factory=list)
    """The shift of each of the unit's blocks."""
    measured: int = 0
    """Parameters."""
    plain_because: str | None = None


@dataclass(frozen=True)
class Unit:
    metric: str
    corpus: Corpus
    subset: int
    samples: list[Sample]
    seed: str
    """Of its probes and sketch."""
    key: str
    """Everything that the base's q depends on."""
    cost: float
    """For one model, in tokens passed forwards and backwards."""
    label: str = "subset"
    """Or block, or matched."""
    keeps_base: bool = True
    """The base's q may go to the cache."""
    blocks: Blocks = field(default_factory=Blocks)
    """Those that come from the same pass."""

    @property
    def id(self) -> str:
        return f"{self.metric} {self.corpus.role} {self.label} {self.subset} {self.corpus.name}"

    def sums_key(self, session: Session, fingerprint: str | None) -> str:
        probes = session.protocol.probes if self.metric == "chess" else None
        return key_of(self.key, fingerprint, session.protocol.merge_as, probes)


def plan_units(session: Session) -> list[Unit]:
    """CoFi comes first, since the verdict rests on it."""
    return [
        with_blocks(unit_of(session, metric, corpus, subset, samples), drawn.subsets, session)
        for metric in session.protocol.metrics
        for corpus, drawn in zip(session.corpora, session.draws, strict=True)
        for subset, samples in enumerate(drawn.subsets)
    ]


def with_blocks(unit: Unit, drawn: Subsets, session: Session) -> Unit:
    """Where a confidence needs blocks, the first subset gives them if its groups allow it."""
    protocol = session.protocol
    if unit.metric != "cofi" or unit.subset or not needs_blocks(unit.corpus, drawn, protocol):
        return unit
    size = protocol.group_size if protocol.fisher == "batch" else 1
    if (runs := runs_of(unit.samples, size)) is None:
        return unit
    return replace(unit, blocks=Blocks(*runs), key=key_of(unit.key, "blocks", runs))


def perplexity_windows(
    session: Session, samples: list[Sample], virtual_tokens: int = 0
) -> list[Sample]:
    window = min(perplexity.WINDOW, session.context - virtual_tokens)
    return session.encoder.perplexity_windows(samples, window)


def unit_of(
    session: Session, metric: str, corpus: Corpus, subset: int, samples: list[Sample]
) -> Unit:
    protocol = session.protocol
    seed = f"{protocol.seed} {corpus.fingerprint} {subset}"
    fisher = [protocol.fisher, protocol.group_size if protocol.fisher == "batch" else 1]
    sketch = [protocol.sketch, seed, fisher] if protocol.sketch > 1 else None
    targets = [matrix.name for matrix in session.matrices]
    seen = samples
    settings: list[object]
    if metric == "cofi":
        settings, cost = [targets, sketch, fisher], float(tokens(samples))
    elif metric == "chess":
        probes = None if protocol.hessian in GAUSS_NEWTON else protocol.probe_count
        settings = [targets, sketch, protocol.hessian, probes, seed]
        cost = sum(map(tokens, hessian_groups(samples))) * (2 * probes if probes else 1)
    else:
        seen = perplexity_windows(session, samples)
        settings, cost = [], tokens(seen) / 3
    if not cost:
        raise InputError(
            f"leaves {metric} no token to score. Take it out of --metrics", corpus.name
        )
    setup = [
        ALGORITHM,
        protocol.dtype,
        device_kind(session.placement.devices[0]),
        session.base_fingerprint,
    ]
    if session.base.read().changes:
        setup.append(protocol.merge_as)
    key = key_of(setup, metric, settings, contents(seen))
    return Unit(metric, corpus, subset, samples, seed, key, cost)
