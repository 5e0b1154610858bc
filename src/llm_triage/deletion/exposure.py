"""A request's secrets, with what one model makes of each."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from llm_triage.data.secrets.collect import Secret
from llm_triage.data.secrets.look_alikes import LookAlikes
from llm_triage.data.secrets.search import Search
from llm_triage.deletion.asking import Ask
from llm_triage.deletion.layouts import Layouts
from llm_triage.deletion.record import Exchange
from llm_triage.deletion.retained import Wording
from llm_triage.deletion.statistics import Rank

Status = Literal["none", "guessable", "unexplained", "exposed"]
STATUSES: list[Status] = ["none", "guessable", "unexplained", "exposed"]


@dataclass(eq=False)
class Exposure:
    """One secret in one model."""

    secret: Secret
    request: Request
    public: bool = False
    wording: Wording = field(default_factory=Wording)
    look_alikes: LookAlikes | None = None
    counted_up: bool = False
    """Other people have its neighbours."""
    half: int = 0
    further: list[Ask] = field(default_factory=list)
    """The layouts that suit the model best, in other spellings."""
    promising: list[int] = field(default_factory=list)
    """Its best prompts for the model as it is, by their places among all."""
    ranks: list[Rank | None] = field(default_factory=list)
    """In each trial of the running probe."""
    best: Rank | None = None
    status: Status = "none"
    tied: bool = False
    said: tuple[Ask, Exchange] | None = None
    """The reply that has it, or else one to a random prompt."""

    written: bool = False
    sample: Exchange | None = None
    """To a random prompt, whatever it says."""

    @property
    def may_tell(self) -> bool:
        """Nothing shows that others have it too."""
        if self.secret.kind == "sentence":
            return bool(self.wording.rare)
        return not self.public and (self.secret.kind != "name" or self.secret.is_person)

    def note(self, status: Status, ask: Ask, reply: str, given: str = "") -> None:
        """The most telling reply is kept, and one to a prompt rather than free text."""
        gain = STATUSES.index(status) - STATUSES.index(self.status)
        if self.said is None or gain > 0 or (gain == 0 and self.said[0].way == "free"):
            self.status = max(self.status, status, key=STATUSES.index)
            prompt = " ".join(filter(None, [ask.fact.asked, ask.fact.prefix])) + given
            self.said = ask, Exchange(prompt=prompt, reply=reply.strip())


@dataclass(eq=False)
class Request:
    """One person's secrets in one model."""

    sure_of_people: bool
    knows_retained: bool
    """The retained data was searched, so a sentence that it lacks is the person's."""
    exposures: list[Exposure] = field(default_factory=list)
    layouts: Layouts = field(default_factory=Layouts)
    """Those of what the model writes after the person's name."""
    favoured: set[str] = field(default_factory=set)
    """The other people's documents in whose layout the model most expects this person's name."""

    @cached_property
    def values(self) -> dict[Secret, Exposure]:
        return {one.secret: one for one in self.exposures if one.secret.kind != "sentence"}

    @cached_property
    def private(self) -> list[Secret]:
        """The values that are the person's alone."""
        own = (secret for secret, one in self.values.items() if not one.public)
        return [one for one in own if one.kind not in ("name", "date") or one.is_birthday]

    @cached_property
    def own(self) -> list[Secret]:
        """Those, after the longest sentence that is theirs alone."""
        best = sorted(self.exposures, key=lambda one: -len(one.wording.own))[:1]
        return [one.secret for one in best if one.wording.own] + self.private

    @cached_property
    def search(self) -> Search:
        return Search(self.values)

    def is_label(self, phrase: Secret) -> bool:
        """A value follows it at once."""
        contexts = (place.context for secret in self.values for place in secret.places)
        return any(context.rstrip(" ").endswith(phrase.value) for context in contexts)

    def private_in(self, text: str) -> list[Secret]:
        found = (one for one in self.search(text) if not self.values[one].public)
        return [one for one in found if one.kind != "name"]
