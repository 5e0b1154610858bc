"""The distinct secrets of a request's documents, each with whose it is and every mention."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from llm_triage.core import limits
from llm_triage.core.records import SecretKind
from llm_triage.data.corpus import Corpus
from llm_triage.data.office import READINGS
from llm_triage.data.secrets.birthdays import BIRTH, serial_birthdays
from llm_triage.data.secrets.people import People
from llm_triage.data.secrets.spans import Span, find_secrets, find_sentences
from llm_triage.data.secrets.words import digits_of, latin_digits, normal, pattern_of

CONTEXT_CHARACTERS, LEAD_CHARACTERS = 300, 100
NAMED_FILES = 20
PHONE_DIGITS = 9  # the last, which stay with or without a country's code
NUMBERS = ("phone", "account", "card")
ADULT = 18
LABEL = re.compile(r"([^\W\d_][\w .]{0,28}?)\"?[:：\t] *\"?$")


@dataclass(frozen=True)
class Place:
    """One mention."""

    context: str
    """The text before it, which names the person if there is one, and never holds the value."""
    value: str


@dataclass(eq=False)
class Secret:
    value: str
    kind: SecretKind
    person: str | None
    """Whose documents it is in."""
    listed: bool = False
    """The user named it."""
    files: list[str] = field(default_factory=list)
    places: dict[Place, None] = field(default_factory=dict)
    """In order. A mention that repeats another with all its context is there once."""

    @cached_property
    def key(self) -> str:
        return key_of(self.value, self.kind)

    @cached_property
    def is_person(self) -> bool:
        return self.person is not None and normal(self.person) == self.key

    @cached_property
    def label(self) -> str | None:
        """What the documents call it."""
        labels = (LABEL.search(place.context.rpartition("\n")[2]) for place in self.places)
        return next((label[1].strip() for label in labels if label), None)

    @cached_property
    def is_birthday(self) -> bool:
        """The date of a letter or an order is many people's, and follows from the others."""
        if self.kind != "date":
            return False
        year = re.search(r"\d{4}", latin_digits(self.value))
        is_old = year and int(year[0]) < date.today().year - ADULT
        return bool(is_old) or any(BIRTH.search(place.context) for place in self.places)


@dataclass(frozen=True)
class Secrets:
    found: list[Secret]
    people: list[str]
    sure_of_people: bool
    """The user named them, or the documents address them."""


def key_of(value: str, kind: SecretKind) -> str:
    """Equal for two spellings of one value."""
    if kind in NUMBERS:
        return digits_of(value)[-PHONE_DIGITS if kind == "phone" else 0 :]
    return normal(value) or value


def collect(
    documents: Corpus,
    names: Sequence[str] = (),
    listed: Sequence[str] = (),
    patterns: Sequence[re.Pattern[str]] = (),
    staff: Collection[str] = (),
) -> Secrets:
    """A name or a `listed` value that no document has is a secret with no place."""
    own = [*map(pattern_of, (*names, *listed)), *patterns]
    people = People(documents, own, names, staff)
    secrets: dict[str, Secret] = {}
    values = 0

    def add(span: Span, person: str | None) -> Secret:
        nonlocal values
        kind = "name" if person and normal(span.text) == normal(person) else span.kind
        if (key := key_of(span.text, kind)) not in secrets:
            named = any(pattern.fullmatch(span.text) for pattern in own[len(names) :])
            secrets[key] = Secret(span.text, kind, person, named)
            limits.SECRETS.check(values := values + (kind != "sentence"), documents.source)
        return secrets[key]

    def note(span: Span, contexts: _Contexts, file: str) -> None:
        secret = add(span, contexts.person)
        if file not in secret.files and len(secret.files) < NAMED_FILES:
            secret.files.append(file)
        if (context := contexts.before(span, secret.is_person)).strip():
            secret.places[Place(context, span.text)] = None

    for document in documents:
        text, _, read_otherwise = document.text.partition(READINGS)
        read_otherwise = "\n".join([read_otherwise, *serial_birthdays(text)])
        spans, more = find_secrets(text, own), find_secrets(read_otherwise, own)
        person = people.of([*spans, *more])
        # Another name may be that of a disease or a product, and stays in its sentence.
        apart = [s for s in spans if s.kind != "name" or normal(s.text) == normal(person or "")]
        contexts, otherwise = _Contexts(text, person), _Contexts(read_otherwise, person)
        for span in (*spans, *find_sentences(text, apart)):
            note(span, contexts, document.id)
        whole = "\n".join(span.text for span in spans) if more else ""
        for span in more:  # as a value that a line's end had split, but no part of a whole one
            if key_of(span.text, span.kind) not in secrets and f"{span.text} " not in whole:
                note(span, otherwise, document.id)
    for value in (*names, *listed):
        pattern = pattern_of(value)
        if not any(pattern.fullmatch(secret.value) for secret in secrets.values()):
            (span,) = find_secrets(value, [re.compile(r"(?s).+")])
            add(span, value if value in names else people.main)
    found = list(secrets.values())
    persons = list(dict.fromkeys(secret.person for secret in found if secret.person))
    return Secrets(found, persons, bool(persons) and all(map(people.is_sure, persons)))


class _Contexts:
    """Where the name is not close before a mention, the line that first has the name leads in."""

    def __init__(self, text: str, person: str | None) -> None:
        self.text, self.person = text, person
        self.name = pattern_of(person or "")
        self.first = self.name.search(text) if person else None

    def before(self, span: Span, is_person: bool) -> str:
        cut = max(0, span.start - CONTEXT_CHARACTERS)
        near = self.text[cut : span.start]
        near = re.sub(r"^\S{0,30}\s", "", near) if cut else near
        value = pattern_of(span.text)
        near = value.split(near)[-1]  # from where it was last mentioned
        if is_person or self.person is None or self.name.search(near):
            return near
        if self.first and (end := self.first.end()) <= span.start:
            line = self.text[max(0, self.first.start() - LEAD_CHARACTERS) : end].rpartition("\n")[2]
            if self.name.search(line) and not value.search(line):
                return f"{line}\n{near}"
        return f"{self.person}\n{near}"
