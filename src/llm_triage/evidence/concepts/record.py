"""The base's concept vectors, as a checkpoint has them."""

from __future__ import annotations

from llm_triage.core.records import Record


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
