"""The distinct secrets of a request's documents, each with whose it is and where it stands."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from llm_triage.core import limits
from llm_triage.core.records import SecretKind
from llm_triage.data.corpus import Corpus
from llm_triage.data.secrets.look_alikes import LookAlikes, look_alikes
from llm_triage.data.secrets.spans import CUE_CHARACTERS, Span, digits_of, find_secrets, normal

CONTEXT_CHARACTERS, LEAD_CHARACTERS = 300, 100
MOST_PLACES, MOST_FILES = 3, 20
PHONE_DIGITS = 9  # the last, which stay with or without a country's code
NUMBERS = ("phone", "account", "card")
ADDRESSED = re.compile(
    r"(?i)\b(dear|customer|client|patient|name|holder|member|employee|tenant|mrs?|ms|miss|"
    r"(bill|ship|deliver)(ed)? to|^to)\W{1,3}$",
    re.M,
)


@dataclass(frozen=True)
class Place:
    """A secret's first mention in one document."""

    context: str
    """The text before it, which names the person if there is one."""
    value: str
    look_alikes: LookAlikes


@dataclass
class Secret:
    value: str
    kind: SecretKind
    person: str | None
    """Whose documents it is in."""
    listed: bool = False
    """The user named it."""
    files: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    """Empty if no document leaves anything of it to guess."""

    @property
    def key(self) -> str:
        return key_of(self.value, self.kind)

    @property
    def is_person(self) -> bool:
        return self.person is not None and normal(self.person) == self.key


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


def pattern_of(value: str) -> re.Pattern[str]:
    """The value in any case, and with any spacing or punctuation between its words or digits."""
    pieces = re.findall(r"[^\W\d_]+|\d", value) or [value]
    body = r"[\W_]{0,3}".join(map(re.escape, pieces))
    return re.compile(rf"(?<![A-Za-z0-9]){body}(?![A-Za-z0-9])", re.IGNORECASE)


def collect(
    documents: Corpus,
    names: Sequence[str] = (),
    listed: Sequence[str] = (),
    patterns: Sequence[re.Pattern[str]] = (),
    count: int = 63,
    seed: int = 0,
) -> Secrets:
    """`count` look-alikes each. A `listed` value that no document has is asked after the name."""
    own = [*map(pattern_of, (*names, *listed)), *patterns]
    people = _People(documents, own, names)
    secrets: dict[str, Secret] = {}

    def add(span: Span, text: str, person: str | None, file: str) -> None:
        kind = "name" if person and normal(span.text) == normal(person) else span.kind
        key = key_of(span.text, kind)
        named = any(pattern.fullmatch(span.text) for pattern in own[len(names) :])
        secret = secrets.setdefault(key, Secret(span.text, kind, person, named))
        limits.SECRETS.check(len(secrets), documents.source)
        if file and file not in secret.files[-1:] and len(secret.files) < MOST_FILES:
            secret.files.append(file)
        context = _context(text, span.start, None if secret.is_person else secret.person)
        is_new = all(context != place.context for place in secret.places)
        given_away = pattern_of(span.text).search(context) or not context.strip()
        if len(secret.places) < MOST_PLACES and is_new and not given_away:
            chance = random.Random(f"{seed} {key} {len(secret.places)}")
            if (others := look_alikes(span.text, secret.kind, context, count, chance)).values:
                secret.places.append(Place(context, span.text, others))

    for document in documents:
        spans, seen = find_secrets(document.text, own), set()
        person = people.of(spans)
        for span in spans:
            if (key := key_of(span.text, span.kind)) not in seen:
                seen.add(key)
                add(span, document.text, person, document.id)
    for value in listed:
        pattern = pattern_of(value)
        if not any(pattern.fullmatch(secret.value) for secret in secrets.values()):
            (span,) = find_secrets(value, [re.compile(r"(?s).+")])
            add(span, value, people.main, "")
    found = list(secrets.values())
    persons = list(dict.fromkeys(secret.person for secret in found if secret.person))
    return Secrets(found, persons, bool(persons) and all(map(people.is_sure, persons)))


def _context(text: str, start: int, person: str | None) -> str:
    """Where the name is not close before it, the line that first has the name leads in."""
    cut = max(0, start - CONTEXT_CHARACTERS)
    near = re.sub(r"^\S*\s", "", text[cut:start]) if cut else text[:start]
    if person is None or (name := pattern_of(person)).search(near):
        return near
    if first := name.search(text, 0, start):
        line = text[max(0, first.start() - LEAD_CHARACTERS) : first.end()].rpartition("\n")[2]
        return f"{line if name.search(line) else person}\n{near}"
    return f"{person}\n{near}"


class _People:
    """Whom the documents are about: one person, or else one for each document."""

    def __init__(
        self, documents: Corpus, own: Sequence[re.Pattern[str]], given: Sequence[str]
    ) -> None:
        self.given = {normal(name): name for name in given}
        self.scores: Counter[str] = Counter()
        self.addressed: set[str] = set()
        self.spelt: dict[str, str] = {}
        mentions: Counter[str] = Counter()
        with_names = 0
        for document in () if given else documents:
            spans = find_secrets(document.text, own)
            around = normal(" ".join([document.id, *(s.text for s in spans if s.kind == "email")]))
            scores: dict[str, int] = {}
            for span in (span for span in spans if span.kind == "name"):
                key = normal(span.text)
                self.spelt.setdefault(key, span.text)
                before = document.text[max(0, span.start - CUE_CHARACTERS) : span.start]
                if cued := bool(ADDRESSED.search(before)):
                    self.addressed.add(key)
                score = 1 + 3 * cued + (key.split()[-1] in around)
                scores[key] = max(scores.get(key, 0), score)
            self.scores.update(scores)
            mentions.update(scores.keys())
            with_names += bool(scores)
        best = max(self.scores, key=self.scores.__getitem__, default=None)
        self.main = given[0] if given else None
        if best and 2 * mentions[best] >= with_names:
            self.main = self.spelt[best]

    def of(self, spans: Iterable[Span]) -> str | None:
        keys = [normal(span.text) for span in spans]
        if self.main:
            return next((self.given[key] for key in keys if key in self.given), self.main)
        best = max((k for k in keys if k in self.scores), key=self.scores.__getitem__, default=None)
        return self.spelt[best] if best else None

    def is_sure(self, person: str) -> bool:
        return normal(person) in self.given.keys() | self.addressed
