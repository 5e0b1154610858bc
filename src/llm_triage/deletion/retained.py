"""One pass over other people's documents: for copies of a secret, and for what is everyone's."""

from __future__ import annotations

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import phonenumbers

from llm_triage.data.corpus import Document
from llm_triage.data.office import READINGS
from llm_triage.data.secrets.collect import Secret
from llm_triage.data.secrets.search import Search
from llm_triage.data.secrets.spans import find_secrets
from llm_triage.data.secrets.words import digits_of, normal, words_of
from llm_triage.data.streams import NAMED
from llm_triage.deletion.record import FileRead, Retained

OTHER_PEOPLE, SIGHTINGS = 3, 12  # beside whom a value is public, and how many are remembered
RUN = 4  # words in a row that another's document has too
COUNTED = 3  # last digits, in which the numbers of a series differ
PASSAGE = re.compile(r"(?s).{1,1000}(?:[^\n]{0,1000})")
CLEAN_DOCUMENTS, CLEAN_CHARACTERS = 128, 2000
HELPLINE = re.compile(r"(?i)(help ?line|hotline|free ?phone|toll.free)[^\d\n]{0,16}$")
Run = tuple[str, ...]


@dataclass(frozen=True)
class Wording:
    """The words of a sentence that are particular to it."""

    own: frozenset[str] = frozenset()
    """They end a run of four words that no other person's document has."""
    rare: frozenset[str] = frozenset()
    """Or that only one has, which may be a copy."""
    new: frozenset[str] = frozenset()
    """No other person's document has them at all."""


@dataclass
class Copies:
    """Where one request's secrets are in the retained data."""

    files: dict[Secret, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The first thousand documents that have each."""
    together: Counter[frozenset[Secret]] = field(default_factory=Counter)


class Others:
    """What the retained data, the holdout and the other requests say of each request's secrets.

    A document that names a request's person is no evidence that anything of theirs is public.
    """

    def __init__(self, requests: Mapping[str, Sequence[Secret]]) -> None:
        self.owner = {secret: name for name, secrets in requests.items() for secret in secrets}
        self.search = Search(secret for secret in self.owner if secret.kind != "sentence")
        self.copies = {name: Copies() for name in requests}
        self.documents = 0
        self._beside: dict[str, dict[str, set[str]]] = defaultdict(dict)
        """For a value's key, the people beside whom it stood, with the requests named there."""
        self._runs = {run for s in self.owner if s.kind == "sentence" for run in _runs(s.value)}
        self._runs |= {(word,) for run in self._runs for word in run}
        self._lengths = set(map(len, self._runs))
        self._seen: Counter[Run] = Counter()
        self._own: dict[str, Counter[Run]] = defaultdict(Counter)
        self._in_holdout: set[Secret] = set()
        self._series: dict[str, set[str]] = {
            _series_of(secret.key): set() for secret in self.owner if secret.kind == "account"
        }
        """For an account's number, two at most that differ from it in their last digits alone."""

    def read_request(self, name: str, documents: Iterable[Document], is_holdout: bool) -> None:
        """No model saw the holdout, so one mention there is enough to make anything public.

        Wording in another person's own files is no stray copy, so it counts as two documents.
        """
        for document in documents:
            found, named = self._read(document.text, {name}, OTHER_PEOPLE if is_holdout else 2)
            self._in_holdout |= {s for s in found if is_holdout and self.owner[s] not in named}

    def read_retained(self, documents: Iterable[Document], seed: int) -> list[Document]:
        """Returns a random few lines that hold no secret of any request."""
        chance = random.Random(seed)
        clean: list[Document] = []
        for self.documents, document in enumerate(documents, 1):
            found, named = self._read(document.text, set())
            self._note_copies(document.id, found, named)
            place = len(clean) if len(clean) < CLEAN_DOCUMENTS else chance.randrange(self.documents)
            if place < CLEAN_DOCUMENTS and not named:
                lines = document.text.partition(READINGS)[0][:CLEAN_CHARACTERS].split("\n")
                kept = "\n".join(line for line in lines if not (found and self.search(line)))
                if kept.strip() and not self.search(kept):
                    clean[place : place + 1] = [Document(document.id, kept)]
        return clean

    def _read(self, text: str, own: set[str], times: int = 1) -> tuple[list[Secret], set[str]]:
        """The secrets in it, and the requests whose person it names."""
        found, words = self.search(text), words_of(text)
        named = own | {self.owner[secret] for secret in found if secret.is_person}
        for number in filter(str.isdecimal, words):
            if (alike := self._series.get(_series_of(number))) is not None and len(alike) < 2:
                alike.add(number)
        runs = [
            run
            for length in self._lengths
            for run in self._runs.intersection(zip(*(words[at:] for at in range(length))))  # noqa: B905
        ]
        for seen in (self._seen, *(self._own[name] for name in named)):
            seen.update(runs * times)
        unsettled = {secret.key for secret in found if self.owner[secret] not in named}
        unsettled |= {one.key for one in found if one.is_person and self.owner[one] not in own}
        for passage in PASSAGE.findall(text) if unsettled else ():
            if unsettled := {key for key in unsettled if len(self._beside[key]) < SIGHTINGS}:
                self._note_people(passage, unsettled, named)
        return found, named

    def _note_people(self, passage: str, keys: set[str], named: set[str]) -> None:
        if here := keys & {secret.key for secret in self.search(passage)}:
            people = [normal(s.text) for s in find_secrets(passage) if s.kind in ("name", "email")]
            for key in here:
                new = [one for one in people if one not in self._beside[key] and one not in keys]
                self._beside[key] |= dict.fromkeys(new[:1], named)

    def _note_copies(self, file: str, found: Sequence[Secret], named: set[str]) -> None:
        """A date or another's name is a copy only beside the person's name."""
        by_request = defaultdict(list)
        for secret in found:
            if self.owner[secret] in named or secret.listed or secret.kind not in ("name", "date"):
                by_request[self.owner[secret]].append(secret)
        for name, secrets in by_request.items():
            self.copies[name].together[frozenset(secrets)] += 1
            for secret in secrets:
                if len(files := self.copies[name].files[secret]) < NAMED:
                    files.append(file)

    def is_public(self, secret: Secret) -> bool:
        """Never a card, a listed value, or a value that spells the person's name."""
        spelt = (word in secret.key for word in words_of(secret.person or "") if len(word) > 3)
        if secret.kind == "card" or secret.listed or secret.is_person or any(spelt):
            return False
        others = sum(self.owner[secret] not in named for named in self._beside[secret.key].values())
        return others >= OTHER_PEOPLE or secret in self._in_holdout or _is_helpline(secret)

    def is_counted_up(self, secret: Secret) -> bool:
        """Others have its neighbours, so a model knows the range, and no look-alike is fair."""
        is_long = secret.kind == "account" and len(secret.key) > COUNTED + 1
        return is_long and bool(self._series[_series_of(secret.key)] - {secret.key})

    def is_beside_many(self, name: Secret) -> bool:
        return len(self._beside[name.key]) >= OTHER_PEOPLE

    def wording(self, sentence: Secret) -> Wording:
        own = self._own[self.owner[sentence]]

        def lacking(runs: Sequence[Run], documents: int) -> frozenset[str]:
            rare = [run for run in runs if self._seen[run] - own[run] < documents]
            return frozenset(word for run in rare for word in run[0 if run == runs[0] else -1 :])

        runs, words = _runs(sentence.value), [(word,) for word in words_of(sentence.value)]
        return Wording(lacking(runs, 1), lacking(runs, 2), lacking(words, 1))

    def record(self, request: str, files: Sequence[FileRead]) -> Retained:
        copies = self.copies[request]
        own = [secret for secret in copies.files if not self.is_public(secret)]
        return Retained(
            documents=self.documents,
            copies=sum(n for found, n in copies.together.items() if not found.isdisjoint(own)),
            files=list(dict.fromkeys(name for one in own for name in copies.files[one]))[:NAMED],
            unread=[file for file in files if file.status != "read"],
        )


def _series_of(digits: str) -> str:
    return digits[:-COUNTED]


def _runs(sentence: str) -> list[Run]:
    words = words_of(sentence)
    return [tuple(words[at : at + RUN]) for at in range(max(1, len(words) - RUN + 1))]


def _is_helpline(secret: Secret) -> bool:
    """It is called one, and is free to call in some country."""
    if secret.kind != "phone" or not any(HELPLINE.search(one.context) for one in secret.places):
        return False
    number = "+" * secret.value.startswith("+") + digits_of(secret.value)
    return any(
        phonenumbers.number_type(match.number) == phonenumbers.PhoneNumberType.TOLL_FREE
        for region in phonenumbers.SUPPORTED_REGIONS
        for match in phonenumbers.PhoneNumberMatcher(number, region)
    )
