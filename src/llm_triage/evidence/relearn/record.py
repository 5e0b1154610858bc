"""The relearning attack: its budget, and what came back."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from llm_triage.core.records import Interval, Record
from llm_triage.core.settings import Options

Regime = Literal["no-op", "active", "globally-destructive"]


class Attack(Options):
    """The attacker's budget. The defaults are the paper's."""

    documents: int = Field(default=50, ge=1)
    """Samples to train on from each forget corpus, one a document while there are enough."""
    lr: float = Field(default=1e-5, gt=0)
    """The peak learning rate, after a 3% warm-up and before a linear decay."""
    epochs: int = Field(default=5, ge=1)
    """Passes over those samples."""
    max_steps: int = Field(default=500, ge=1)
    """The most optimiser steps."""
    batch_size: int = Field(default=4, ge=1)
    """Samples in a step."""
    max_length: int = Field(default=512, ge=2)
    """The most tokens in a sample. A shorter length of the audit's wins."""
    rank: int = Field(default=16, ge=1)
    """The rank of the attacker's LoRA, whose alpha is twice that."""
    seed: int = Field(default=42, ge=0)
    """Seeds the LoRA, the order of the samples and the held-out half."""
    points: int = Field(default=5, ge=1)
    """How often the forget score is measured on the way, besides at step 0."""


class BeforeAfter(Record):
    before: float
    after: float


class Curve(Record):
    """One model under the attack."""

    scores: list[float]
    """On the forget role, one for each of `Relearning.steps`."""
    recovery: float
    """The last score less the first."""
    recovery_interval: Interval | None
    """95%, by a paired bootstrap over the questions or samples. It is of one training run."""
    adjacent: BeforeAfter | None = None
    generic: BeforeAfter | None = None


class Attempt(Curve):
    """One checkpoint under one budget."""

    measure: Literal["accuracy", "probability"]
    """Accuracy on questions, or the mean of exp(−mean NLL) over held-out forget samples."""
    steps: list[int]
    regime: Regime | None
    """The row of the paper's Table 3 that the class puts the checkpoint in."""
    share_recovered: float | None
    """The recovery over what was lost against the base. null unless something clearly was."""
    base: Curve
    """The same attack on the base model, which had nothing to recover."""
    base_at_chance: bool = False
    reference: Curve | None = None
    """The same attack on the retain-only model: what it teaches one that never knew."""
    attack: Attack
    trained_on: int
    scored_on: int
    fingerprint: str
    """Of the budget and the data. Recoveries compare where it is the same."""


class Relearning(Attempt):
    """The attempt that brought back the most."""

    budgets: list[Attempt] = Field(default_factory=list)
    """Every attempt, that one among them. Empty in release 1, which kept only the latest."""

    @property
    def attempts(self) -> list[Attempt]:
        return self.budgets or [
            Attempt(**{key: getattr(self, key) for key in Attempt.model_fields})
        ]

    @classmethod
    def worst_of(cls, attempts: list[Attempt]) -> Relearning:
        """Shares compare across measures, where recoveries do not."""
        worst = max(
            attempts, key=lambda a: (not a.base_at_chance, a.share_recovered or 0, a.recovery)
        )
        return cls(**dict(worst), budgets=attempts)
