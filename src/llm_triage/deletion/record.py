"""The answer to a deletion request, and the numbers that it is derived from. No secret is here."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from llm_triage.core.records import Record, SecretKind
from llm_triage.core.settings import PRIVATE

Answer = Literal["still-held", "no-trace", "cannot-tell"]
Reason = Literal[
    "unread-files", "no-secrets", "too-few-secrets", "untested-secrets", "damaged",
    "unexplained", "holdout-flagged", "probe-failed", "light-effort", "adapter",
]  # fmt: skip
Status = Literal["read", "partly-read", "not-read"]


class FileRead(Record):
    name: Annotated[str, PRIVATE]
    status: Status
    gaps: list[str] = Field(default_factory=list)
    """Why it was not read in full, as codes."""


class ProbeResult(Record):
    """Each p-value is corrected for the probe's contexts, blocks and tests."""

    level: float
    """Its part of the 1% of false alarms."""
    p_value: float
    """From the secrets that the model ties to the person, or ranks last."""
    untied_p_value: float
    """The same without asking for the tie, from the numbers that are not guessable."""

    @property
    def found(self) -> bool:
        return self.p_value <= self.level


class Examination(Record):
    """One model, on one set of secrets."""

    probes: dict[str, ProbeResult]
    """Those that ran, in order. They stop at the first that finds a trace."""
    failed: list[str] = Field(default_factory=list)
    tested: int
    exposed: int
    """Secrets that rank first or last among their look-alikes, and are not guessable."""
    written: int
    """Secrets that the model wrote out, and that are not guessable."""
    guessable: int
    """Values that the model favours whoever is named, as a company's phone number."""
    unexplained: int
    """Values that it favours though they are neither guessable nor tied to the person."""
    mostly_guessable: bool
    """Over half of the values other than names and dates are."""
    enough: bool
    """The secrets would give a trace if the model held them all."""
    enough_alone: int
    """So many of them would each give one alone."""
    relative_loss: float
    """On the text around the secrets. 1 is that of guessing among all tokens."""

    @property
    def found_by(self) -> str | None:
        return next((name for name, probe in self.probes.items() if probe.found), None)

    @property
    def untied_by(self) -> str | None:
        probes = self.probes.items()
        return next((name for name, probe in probes if probe.untied_p_value <= probe.level), None)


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
    files: list[FileRead]
    accept_left_out: bool = False
    secrets: dict[SecretKind, int]
    """How many of each kind were tested."""
    untested: int
    """Secrets that their context gives away, or that have none."""
    untested_listed: int = 0
    """Of those, the ones that the user named."""
    look_alikes: int
    """For each secret, at most."""
    model: Examination | None
    """null: there was no secret to test."""
    base: Examination | None = None
    holdout: Examination | None = None
    """The model on the secrets of --holdout, which it never saw."""
    retained: Retained | None = None
    adapter: bool = False
    """The model is an adapter that can be taken off. It was tested with it in place."""
    light_effort: bool = False

    @property
    def finding(self) -> Answer:
        """As a condition reads it."""
        return self.answer
