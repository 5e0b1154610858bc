"""The drift of each block's output."""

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
