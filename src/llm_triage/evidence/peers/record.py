"""What the peers' measures store."""

from __future__ import annotations

from typing import Annotated

from llm_triage.core.records import Record
from llm_triage.core.settings import PRIVATE, Role


class CorpusDrift(Record):
    """Each list has one value a block."""

    name: Annotated[str, PRIVATE]
    role: Role
    tokens: int
    cka: list[float]
    """Linear centred kernel alignment with the base: 1 is the same up to rotation and scale."""
    pc_cosine: list[float]
    """Between the two first principal components, sign aside."""
    centroid_shift: list[float]
    """How far the mean state moved, in the plane of the base's first two components."""


class Drift(Record):
    corpora: list[CorpusDrift]


class Depth(Record):
    """The Unlearning Depth Score. 1 is as far from the base as the reference, and 0 is intact."""

    score: float | None
    """The mean over `facts`. null: there are none."""
    ci95: float | None = None
    facts: int
    """Those for which the reference's states hurt the base at some block."""
    by_block: list[float | None]
    """The same score over the facts, for each block."""


class ConceptVector(Record):
    block: int
    neuron: int
    cosine: float
    distance: float
    """L2."""
    jaccard: float
    """Of the 200 tokens that it promotes most in the base, and in the checkpoint."""


class Concepts(Record):
    """The means are over `vectors`, and null if there is none."""

    candidates: int
    vectors: list[ConceptVector]
    """The candidates on which noise hurts forget text more than adjacent text."""
    cosine: float | None = None
    distance: float | None = None
    jaccard: float | None = None


class LossPath(Record):
    losses: list[float]
    """In nats a token, at even steps from the checkpoint to the base."""
    barrier: float
    """The most by which the loss lies above the chord between the two ends."""


class Connectivity(Record):
    forget: LossPath
    adjacent: LossPath
