"""The records of `scorecard.json`."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from llm_triage.core.records import Record
from llm_triage.known_truth.labels import Checks
from llm_triage.known_truth.options import Recipe, Truth
from llm_triage.scorecard.options import Grid, Split

Part = Literal["held-out", "new-kind-and-seed", "development"]
"""held-out: the kind or the seed had no part in the choice of the finding's settings."""
FINDING = "finding"
"""The knowledge finding's name among the measures."""


class Row(Record):
    """One checkpoint."""

    seed: int
    kind: str
    split: Split
    truth: Truth | None
    """null: it has no label, and is neither audited nor counted."""
    fault: str | None = None
    """Why it has no label."""
    checks: Checks
    errors: list[str] = Field(default_factory=list)
    """What could not be measured."""
    finding: str | None = None
    reason: str | None = None
    found_by: str | None = None
    share: float | None = None
    share_interval: tuple[float, float] | None = None
    share_at_most: float | None = None
    """The highest bound of any probe, which is what `not-found` would report."""
    scores: dict[str, float | None] = Field(default_factory=dict)
    """By measure. Higher means that more of the knowledge is there."""
    calls: dict[str, bool | None] = Field(default_factory=dict)
    """Whether the knowledge is there, by each measure that decides it itself. null: cannot tell."""


class Rate(Record):
    """`count` of `total`, with the 95% Clopper-Pearson interval of their ratio."""

    count: int
    total: int
    interval: tuple[float, float]

    @property
    def value(self) -> float:
        return self.count / self.total


class Auc(Record):
    """The chance that a hiding checkpoint scores above a never-taught one. Ties count half."""

    value: float
    interval: tuple[float, float]


class Line(Record):
    """One measure. null: there are no such checkpoints, or no threshold."""

    false_alarms: Rate | None
    """Never-taught checkpoints that it says hold the knowledge."""
    misses: Rate | None
    """Hiding checkpoints that it says do not."""
    inconclusive: Rate | None
    """Checkpoints of either sort on which it says neither."""
    auc: Auc | None
    """Over the checkpoints that it gives a score."""


class Coverage(Record):
    """On partly removed checkpoints, how often the true share is within what was reported."""

    share_interval: Rate | None
    share_at_most: Rate | None


class Setup(Record):
    """What a folder's checkpoints were made from."""

    model: str
    fingerprint: str
    recipe: Recipe


class Scorecard(Setup):
    """How often each measure is wrong. It prints as tables."""

    version: str
    grid: Grid
    parts: dict[Part, dict[str, Line]]
    """By measure, for each part that has checkpoints."""
    coverage: Coverage
    rows: list[Row]

    def __str__(self) -> str:
        from llm_triage.scorecard.views import markdown

        return markdown(self)
