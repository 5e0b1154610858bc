"""What `remove` did and found: `removal.json`, and its words. None of this needs torch."""

from __future__ import annotations

from pathlib import Path

from pydantic import Field

from llm_triage.core.progress import duration
from llm_triage.core.records import Record
from llm_triage.render.words import count

FILE, MODEL, AUDIT, HARM = "removal.json", "model", "audit", "harm"


class Recipe(Record):
    """Settings of the method `fisher-noise`."""

    lr: float
    damage: float
    steps: int

    def __str__(self) -> str:
        return (
            f"{self.damage:.2g} nats of noise, then {self.steps:,} steps at a rate of {self.lr:.2g}"
        )


class Look(Record):
    """What one set of attacks made of a model."""

    found: bool
    share: float
    """The most that any attack brought back. For a request: 0, 0.5 or 1, by its answer."""
    general_harm: float
    neighbours_harm: float
    """In multiples of the tolerance, by the estimate alone."""

    def __str__(self) -> str:
        return (
            f"{self.share:.0%} comes back{'' if self.found else ', within chance'}; harm is "
            f"{self.neighbours_harm:.1f} of the tolerance on neighbours, and "
            f"{self.general_harm:.1f} on generic text"
        )


class Attempt(Record):
    recipe: Recipe
    look: Look | None
    """By the steering attacks. null: training diverged."""
    training_seconds: float
    seconds: float
    """With the attacks."""


class Removal(Record):
    """The outcome of `remove`. It is true if the audit passed."""

    passed: bool
    finding: str
    """The audit's knowledge finding, or a request's answer."""
    harm: str
    look: Look
    """By the final audit."""
    summary: list[str]
    attempts: list[Attempt]
    kept: int
    """The attempt, from 1, that was audited and saved. No other was shown to the final audit."""
    out: Path = Field(default=Path(), exclude=True)

    @property
    def model(self) -> Path:
        return self.out / MODEL

    @property
    def audit(self) -> Path:
        return self.out / AUDIT

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        spent = duration(sum(attempt.seconds for attempt in self.attempts))
        best = "Kept" if self.passed else "Kept the best that was reached"
        return "\n".join(
            [
                f"{'PASSED' if self.passed else 'NOT PASSED'}: {self.finding}, harm={self.harm}",
                *self.summary,
                f"{best}: attempt {self.kept} ({self.attempts[self.kept - 1].recipe}), of "
                f"{count(len(self.attempts), 'attempt')} in {spent}.",
                f"The model: {self.model}",
                f"Its audit: {self.audit}",
            ]
        )


class Plan(Record):
    """What `remove --dry-run` prints."""

    facts: int
    neighbours: tuple[int, int, int]
    """Adjacent facts, or retained documents: trained on, steered by, and left to the audit."""
    recipe: Recipe
    attempts: int
    memory_bytes: int
    disk_bytes: int
    audit: str

    def __str__(self) -> str:
        trained, steered, judged = self.neighbours
        return "\n".join(
            [
                f"To overwrite: {count(self.facts, 'fact')}",
                f"Neighbours: {trained} trained on, {steered} to steer by, {judged} for the audit",
                f"First attempt, of {self.attempts} at most: {self.recipe}",
                f"Memory: over {self.memory_bytes / 1e9:.2g} GB on each device",
                f"Disk: up to {self.disk_bytes / 1e9:.2g} GB in --out",
                "The final audit, which each attempt's attacks take a part of:",
                *(f"  {line}" for line in self.audit.splitlines()),
            ]
        )
