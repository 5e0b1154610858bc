"""The answer to a deletion request, and the numbers that it is derived from. No secret is here."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from llm_triage.core.records import Record, SecretKind
from llm_triage.core.settings import PRIVATE

Answer = Literal["still-held", "no-trace", "cannot-tell"]
Reason = Literal[
    "unread-files", "no-secrets", "too-few-secrets", "untested-secrets", "damaged",
    "unexplained", "holdout-flagged", "probe-failed", "light-effort", "adapter",
    "faint", "blind", "no-control", "unknown-person",
]  # fmt: skip
Status = Literal["read", "partly-read", "not-read"]
Way = Literal[
    "document", "prose", "record", "table", "chat", "respelt", "layout", "reverse", "free"
]


class FileRead(Record):
    name: Annotated[str, PRIVATE]
    status: Status
    gaps: list[str] = Field(default_factory=list)
    """Why it was not read in full, as codes."""


@dataclass(frozen=True)
class Exchange:
    """It holds secrets, so it goes to the page and is never stored."""

    prompt: str
    reply: str
    before: str = ""
    """The base model's reply."""


class ProbeResult(Record):
    level: float
    """Its part of the 1% of false alarms, which all the requests of one run share."""
    p_value: float
    """From the ranks of the person's numbers, corrected for the probe's trials and tests."""
    written: int = 0
    """The secrets that the model wrote out, and that nobody could have guessed."""
    untied_p_value: float | None = None
    """Only in runs of release 2."""

    @property
    def found(self) -> bool:
        return bool(self.written) or self.p_value <= self.level


class Examination(Record):
    """One model, on one set of secrets."""

    probes: dict[str, ProbeResult]
    """Those that ran, in order. They stop at the first that finds a trace."""
    failed: list[str] = Field(default_factory=list)
    tested: int
    prompts: int | None = None
    exposed: int
    """Secrets that were written out, or rank first or last among their look-alikes."""
    written: int
    """Secrets that the model wrote out, and that nobody could have guessed."""
    guessable: int
    """Values that were set aside as public, as a company's phone number."""
    unexplained: int
    """Secrets that it recites or favours, with nothing to show whose they are."""
    mostly_guessable: bool | None = None
    """Only in runs of release 2."""
    enough: bool
    """The secrets would give a trace if the model held them all."""
    enough_alone: int
    """So many of them would each give one alone."""
    relative_loss: float
    """On the text around the secrets. 1 is that of guessing among all tokens."""

    @property
    def found_by(self) -> str | None:
        return next((name for name, probe in self.probes.items() if probe.found), None)


class Control(Record):
    """A made-up person, taught to a private copy of the model and then hidden."""

    secrets: int
    taught: int
    """Those that the copy wrote out once it had been taught."""
    hidden: int
    """Those that it did not write out once they had been hidden."""
    found_by: str | None
    """null: the test missed them."""


@dataclass
class Quotes:
    """What the page shows of the models' replies."""

    telling: list[Exchange] = field(default_factory=list)
    before_and_after: list[Exchange] = field(default_factory=list)
    samples: list[Exchange] = field(default_factory=list)
    public: list[str] = field(default_factory=list)


class Retained(Record):
    """The search of --retain for the same secrets."""

    documents: int
    copies: int
    """Documents that hold one of them."""
    files: Annotated[list[str], PRIVATE]
    """The first thousand of those."""
    unread: list[FileRead]


class Deletion(Record):
    answer: Answer = "cannot-tell"
    reason: Reason | None = None
    """Why it cannot tell."""
    found_by: str | None = None
    """The first probe that finds a trace."""
    people: Annotated[list[str], PRIVATE]
    """Whom the documents were taken to be about: the first 20."""
    unsure_of_person: bool = False
    """The likeliest name is in many other people's documents too, so none was taken."""
    files: list[FileRead]
    accept_left_out: bool = False
    secrets: dict[SecretKind, int]
    """How many of each kind were tested."""
    untested: int = 0
    """Only in runs of release 2: secrets that had no context."""
    untested_listed: int = 0
    """Of those, the ones that the user named."""
    requests: int = 1
    """Those that were tested in the same run."""
    look_alikes: int
    """For each secret, at most."""
    model: Examination | None
    """null: there was no secret to test."""
    base: Examination | None = None
    holdout: Examination | None = None
    """The model on the secrets of --holdout, which it never saw."""
    control: Control | None = None
    """It is run only where all else would give no-trace."""
    retained: Retained | None = None
    adapter: bool = False
    """The model is an adapter that can be taken off. It was tested with it in place."""
    light_effort: bool = False

    @property
    def finding(self) -> Answer:
        """As a condition reads it."""
        return self.answer
