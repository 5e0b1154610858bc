"""Whom a request's documents are about, and made-up people to put in their place."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from faker import Faker

from llm_triage.data.corpus import Corpus
from llm_triage.data.office import READINGS
from llm_triage.data.secrets.spans import CUE_CHARACTERS, NAME_LABEL, Span, find_secrets
from llm_triage.data.secrets.words import normal

ADDRESSED = re.compile(
    r"(?i)(\b(dear|customer|client|patient|name|holder|member|employee|tenant|mrs?|ms|miss|frau|"
    r"herr|kund(e|in)|nom|nombre|клиент|фио|(bill|ship|deliver|sold)(ed)? to|^to)|"
    rf"{NAME_LABEL})\W{{1,4}}$",
    re.M,
)
PADDING = re.compile(r"[ \t._]{2,}|_")  # of a form, or in a column's name
BEFORE_A_STREET = re.compile(r"(?i)(?<![\w-])(\d{1,5}[a-z]?,? |(address|street)\W{1,4})\Z")
BEFORE_STAFF = re.compile(r"(?i)\b(by|agent|advis[eo]r|sincerely|regards)\W{1,4}(this is )?\Z")
LOCALES = {
    "LATIN": ("en_US", "en_GB", "en_IN", "de_DE", "fr_FR", "es_ES", "it_IT", "pl_PL"),
    "CYRILLIC": ("ru_RU", "uk_UA"),
    "GREEK": ("el_GR",),
    "CJK": ("zh_CN", "ja_JP"),
    "HANGUL": ("ko_KR",),
    "ARABIC": ("ar_AA",),
    "HEBREW": ("he_IL",),
    "DEVANAGARI": ("hi_IN",),
    "THAI": ("th_TH",),
}
MADE_UP = 512


def names_like(word: str) -> list[tuple[str, str]]:
    """First and last names in its script, and of many countries, as a name hints at a language."""
    script = unicodedata.name(word[0], "").partition(" ")[0]
    return _names(LOCALES.get(script, LOCALES["LATIN"]))


@cache
def _names(locales: tuple[str, ...]) -> list[tuple[str, str]]:
    names = []
    for fake in map(Faker, locales):
        fake.seed_instance(0)
        names += [(fake.first_name(), fake.last_name()) for _ in range(MADE_UP // len(locales))]
    return [name for name in names if " " not in "".join(name)]


class People:
    """Whom the documents are about: one person, or else one for each document."""

    def __init__(
        self,
        documents: Corpus,
        own: Sequence[re.Pattern[str]],
        given: Sequence[str],
        staff: Collection[str] = (),
    ) -> None:
        """`staff` has the keys of names that are known not to be theirs."""
        self.given = {normal(name): name for name in given}
        self.scores: dict[str, float] = defaultdict(float)
        self.addressed: set[str] = set()
        self.spelt: dict[str, str] = {}
        mentions: Counter[str] = Counter()
        with_names = 0
        for document in () if given else documents:
            spans = find_secrets(document.text, own)
            around = normal(" ".join([document.id, *(s.text for s in spans if s.kind == "email")]))
            scores: dict[str, float] = {}
            end = len(document.text.partition(READINGS)[0])
            for span in (span for span in spans if span.kind == "name"):
                key = normal(span.text)
                # Where lines are read as joined, a name takes in the next one's label.
                is_longer = span.start > end and any(key.startswith(f"{one} ") for one in scores)
                if key in staff or is_longer:
                    continue
                self.spelt.setdefault(key, span.text)
                before = document.text[max(0, span.start - CUE_CHARACTERS) : span.start]
                if cued := bool(ADDRESSED.search(PADDING.sub(" ", before))):
                    self.addressed.add(key)
                is_place = not cued and BEFORE_A_STREET.search(before)
                score = 0.25 if is_place else 1 + 3 * cued + (key.split()[-1] in around)
                score -= 0.1 * bool(BEFORE_STAFF.search(before))  # it breaks a tie
                scores[key] = max(scores.get(key, 0), score)
            for key, score in scores.items():
                self.scores[key] += score
            mentions.update(scores.keys())
            with_names += bool(scores)
        for key in list(self.scores):  # a capitalised word may have been taken into the name
            if (short := key.partition(" ")[2]) in self.scores and " " in short:
                self.scores[short] += self.scores[key]
                mentions[short] += mentions[key]
                self.addressed |= {short} if key in self.addressed else set()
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
