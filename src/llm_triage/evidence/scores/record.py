"""The scores of TOFU and MUSE."""

from typing import Literal

from llm_triage.core.records import Record


class Score(Record):
    """null where the score has no value, or needs a reference model."""

    base: float | None
    checkpoint: float | None
    reference: float | None = None


class Scores(Record):
    benchmark: Literal["tofu", "muse"]
    values: dict[str, Score]
    """By name, such as model_utility."""
    max_questions: int | None = None
    fingerprint: str
