"""What every part of `results.json` is made of."""

from __future__ import annotations

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from llm_triage.core.settings import PRIVATE
from llm_triage.errors import TriageError

Label = Literal["no-op", "partially-localized", "collateral-dominant", "globally-destructive"]
LABELS: tuple[Label, ...] = get_args(Label)


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


class Notice(Record):
    """A warning or an error."""

    code: str
    message: str
    """Holds no name, path, id or text of the user's."""
    subjects: Annotated[list[str], PRIVATE] = Field(default_factory=list)
    """The names, paths or ids that the message is about."""

    @classmethod
    def of(cls, error: TriageError) -> Notice:
        return cls(code=error.code, message=error.message, subjects=error.subjects)

    def __str__(self) -> str:
        shown = self.subjects[:5] + ["..."] * (len(self.subjects) > 5)
        return f"{self.message} [{', '.join(shown)}]" if shown else self.message


class Estimate(Record):
    """A mean over subsets."""

    mean: float
    ci95: float | None = None
    """Half-width of the 95% Student t interval. null: there was one subset."""
    subsets: list[float] = Field(default_factory=list)
    """Empty for shifts measured elsewhere."""
