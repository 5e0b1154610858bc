"""What a study did, or with --dry-run would do."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, InstanceOf

from llm_triage.api import Result
from llm_triage.core.records import Label, Notice, Record
from llm_triage.core.settings import suggestion
from llm_triage.render.words import count, plain

State = Literal["to do", "done before", "trained", "given", "failed"]


class RunStatus(Record):
    """A fine-tuning, or a checkpoint."""

    name: str
    state: State = "to do"
    source: str | None = None
    label: Label | None = None
    confidence: float | None = None
    error: Notice | None = None


class ModelStatus(Record):
    """One model's part of the grid."""

    model: str
    finetuning: RunStatus | None = None
    checkpoints: list[RunStatus] = Field(default_factory=list)
    audit: str | None = None
    """The folder of its results.json."""
    errors: list[Notice] = Field(default_factory=list)
    """What stopped its fine-tuning, its audit or a part of its evidence."""

    @property
    def failures(self) -> list[str]:
        own = [f"{self.model}, {c.name}: {c.error}" for c in self.checkpoints if c.error]
        return [*own, *(f"{self.model}: {error}" for error in self.errors)]

    def __str__(self) -> str:
        states = [item.state for item in self.checkpoints]
        tally = ", ".join(f"{states.count(state)} {state}" for state in dict.fromkeys(states))
        finetuning = f"fine-tuning {self.finetuning.state}; " if self.finetuning else ""
        return f"{self.model}: {finetuning}{count(len(states), 'checkpoint')} ({tally})"


class StudyOutcome(Record):
    """`outcome[NAME]` is that model's `Result`."""

    checkpoints: int = 0
    """The size of the grid."""
    models: list[ModelStatus] = Field(default_factory=list)
    evidence: list[str] = Field(default_factory=list)
    unchecked: list[Notice] = Field(default_factory=list)
    """What a dry run could not reach."""
    out: str
    report: str | None = None
    results: dict[str, InstanceOf[Result]] = Field(default_factory=dict, exclude=True)
    """Of the models that were audited, by name."""

    def __getitem__(self, model: str) -> Result:
        if model not in self.results:
            hint = suggestion(model, list(self.results)) if self.results else "None was"
            raise KeyError(f"no model called {model!r} was audited. {hint}")
        return self.results[model]

    @property
    def failures(self) -> list[str]:
        return [failure for row in self.models for failure in row.failures]

    def __str__(self) -> str:
        names = dict.fromkeys(item.name for row in self.models for item in row.checkpoints)
        lines = [
            f"Grid: {count(self.checkpoints, 'checkpoint')} on {count(len(self.models), 'model')}",
            *(f"  {row}" for row in self.models),
            f"Checkpoints: {', '.join(names)}",
            *([f"Evidence: {', '.join(self.evidence)}"] if self.evidence else []),
            *(f"Not checked: {notice}" for notice in self.unchecked),
            *(f"Failed: {failure}" for failure in self.failures),
            f"Report: {self.report}" if self.report else f"Folder: {self.out}",
        ]
        return "\n".join(map(plain, lines))
