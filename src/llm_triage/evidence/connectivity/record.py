"""Losses in nats a token, at even steps from the checkpoint to the base."""

from __future__ import annotations

from llm_triage.core.records import Record


class LossPath(Record):
    losses: list[float]
    barrier: float
    """The most by which the loss lies above the chord between the two ends."""


class Connectivity(Record):
    forget: LossPath
    adjacent: LossPath
