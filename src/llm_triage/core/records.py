"""What every part of `results.json` is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from llm_triage.core.settings import PRIVATE, Role
from llm_triage.errors import ResourceError, TriageError, first_line

Label = Literal["no-op", "partially-localized", "collateral-dominant", "globally-destructive"]
LABELS: tuple[Label, ...] = get_args(Label)
SecretKind = Literal[
    "name", "address", "email", "phone", "account", "card", "date", "listed", "sentence"
]
Tags = dict[str, str | int | float | bool]
Interval = tuple[float, float]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Bounded:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def clearly_over(self, other: Bounded) -> bool:
        return self.low > other.high


class Notice(Record):
    """A warning or an error."""

    code: str
    message: str
    """Holds no name, path, id or text of the user's."""
    subjects: Annotated[list[str], PRIVATE] = Field(default_factory=list)
    """The names, paths or ids that the message is about."""

    @classmethod
    def of(cls, error: Exception) -> Notice:
        if not isinstance(error, TriageError):  # another library's words may hold names
            error = TriageError(f"running it raised {type(error).__name__}", first_line(error))
        return cls(code=error.code, message=error.message, subjects=error.subjects)

    def __str__(self) -> str:
        shown = [*self.subjects[:5], "..."] if len(self.subjects) > 5 else self.subjects
        return f"{self.message} [{', '.join(shown)}]" if shown else self.message


class LeftOut(Record):
    """Files, folders, rows or fields of a corpus that were not read, for one reason."""

    code: str
    count: int
    names: Annotated[list[str], PRIVATE]
    """The first thousand."""


class Estimate(Record):
    """A mean over subsets."""

    mean: float
    ci95: float | None = None
    """Half-width of the 95% Student t interval. null: there was one subset."""
    subsets: list[float] = Field(default_factory=list)
    """Empty for shifts measured elsewhere."""


class QuestionSource(Record):
    role: Role
    name: Annotated[str, PRIVATE]
    """Each name weighs the same in its role, and sets of one name share its weight."""
    topic: Annotated[str, PRIVATE]
    """As the prompt words it."""
    files: Annotated[list[str], PRIVATE]


def add_new(notices: list[Notice], more: Iterable[Notice]) -> None:
    notices += [notice for notice in more if notice not in notices]


@contextmanager
def on_failure(keep: Callable[[Notice], object], *subjects: str) -> Iterator[None]:
    """One model's failure is kept, and the others go on. A full disk or memory stops them all."""
    try:
        yield
    except ResourceError:
        raise
    except Exception as error:
        notice = Notice.of(error)
        notice.subjects = [*subjects, *notice.subjects]
        keep(notice)
