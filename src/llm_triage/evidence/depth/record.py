"""The Unlearning Depth Score. 1 is as far from the base as the reference is, and 0 is intact."""

from __future__ import annotations

from llm_triage.core.records import Record


class Depth(Record):
    score: float | None
    """The mean over `facts`. null: there are none."""
    ci95: float | None = None
    facts: int
    """Those for which the reference's states hurt the base at some block."""
    by_block: list[float | None]
    """The same score over the facts, for each block."""
