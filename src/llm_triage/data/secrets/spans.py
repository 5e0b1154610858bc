"""Where the secrets of a text are, by their spelling alone."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from phonenumbers import Leniency, PhoneNumberMatcher
from stdnum import iban, luhn

from llm_triage.core.records import SecretKind
from llm_triage.data.facts import spans

MONTHS = re.findall("[A-Z][a-z]+", spans.MONTH)
MONTH = "|".join([*MONTHS, "Sept", *(name[:3] for name in MONTHS)])
_DAY = spans.DAY
_CAPITAL = "[A-ZÀ-ÖØ-ÞĀ-ŽΑ-ΩА-Я]"
_LETTER = r"(?:[^\W\d_]|[\u0300-\u036f])"  # an accent may be a character of its own
_WORD = rf"(?:[ODL]['’])?{_CAPITAL}{_LETTER}{{1,30}}(?:['’-]{_LETTER}{{2,30}})?"
STREET = (
    "Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Boulevard|Blvd|Way|Court|Ct|Close|Crescent|"
    "Place|Pl|Square|Terrace|Row|Gardens|Grove|Hill|Walk|Parkway|Pkwy|Highway|Circle|Mews|Trail|"
    "Loop|Plaza|Quay|Wharf|Rise|Park|Green|View|Path|Alley"
)
EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,6}[^\W\d_]{2,24}")
CARD = re.compile(r"(?<![\w-])[2-6]\d{3}(?:[ -]?\d){9,15}?(?![ -]?\d|\w)")
IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?\d{1,3})?\b")
DATE = re.compile(
    rf"\b(?:{_DAY}(?: of | |-)(?:{MONTH})\b\.?(?:,? |-)\d{{4}}|(?:{MONTH})\.? {_DAY},? \d{{4}}|"
    r"(?:19|20)\d\d[/-]\d\d?[/-]\d\d?|\d\d?([/.-])\d\d?\1(?:19|20)\d\d|\d\d?/\d\d?/\d\d)\b"
)
ADDRESS = re.compile(
    rf"(?<![\w.-])(?:\d{{1,5}}[A-Za-z]?,? (?:{_WORD} ){{1,3}}(?i:{STREET})\b|"
    rf"\d{{1,4}},? (?i:rue|avenue|boulevard|chemin|place) (?:[a-z]{{2,3}} ){{0,2}}{_WORD}|"
    rf"(?:{_WORD}(?:straße|strasse|str\.|weg|platz|gasse|allee|straat|laan|gatan|vej)|"
    rf"(?:Calle|Avenida|Via|Viale|Piazza|Rua) (?:[a-z]{{2,5}} )?{_WORD}(?: {_WORD})?,?|"
    r"P\.? ?O\.? Box) \d{1,5}\b)"
)
POSTCODE = re.compile(r"\b(?:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]{2} \d{5}(?:-\d{4})?)\b")
PHONE = re.compile(
    r"(?<![\w.+-])(?:(?:\+\d{1,3}[ .-]?)?(?:\(\d{1,5}\)[ .-]?)?\d{1,5}"
    r"(?:[ .-]\d{2,8}){1,4}|\(\d{2,5}\) ?\d{6,8})(?![\w-]|\.\d)"
)
NUMBER = re.compile(r"(?<![\w$£€¥])(?<!\d\.)[A-Z\d][A-Z\d/-]{2,40}[A-Z\d](?!\w|\.\d)")
NAME = re.compile(rf"(?<![\w@.-]){_WORD}(?: (?:{_CAPITAL}\.? |(?:van|von|de|da|bin|al) )?{_WORD})+")
ACCOUNT_CUE = re.compile(
    r"(?i)\b(acc(oun)?t|ssn|security|passport|licen[cs]e|policy|member|customer|id|pin|ref|order)"
    r"[^\d\n]{0,16}$"
)
PHONE_CUE = re.compile(r"(?i)(phone|tel|mobile|cell|fax|call)[^\d\n]{0,16}$")
NOT_IN_A_NAME = spans.FUNCTION_WORDS.difference(("will", "can", "an", "do")) | frozenset(
    """account address best bill billing card client customer date dear doctor dr email hello hi
    holder invoice kind miss monday mr mrs ms mx number order patient payment phone prof re
    regards saturday sincerely subject sunday thank thanks thursday ticket total tuesday wednesday
    friday yours""".split()  # noqa: SIM905
)
ORGANISATION = re.compile(
    r"(?i)\b(ltd|limited|inc|llc|plc|gmbh|corp|company|bank|group|team|support|services?|"
    r"department|university|hospital|clinic|insurance|store|centre|center)\b"
)
CUE_CHARACTERS = 40


@dataclass(frozen=True)
class Span:
    start: int
    text: str
    kind: SecretKind


def normal(text: str) -> str:
    """Its words and numbers, in lower case, with one space between."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def digits_of(text: str) -> str:
    return re.sub(r"[^0-9]", "", text)


def _is_iban(text: str) -> bool:
    """One with a typing error is a secret too."""
    return iban.is_valid(text, check_country=False) or len(digits_of(text)) >= 10


def find_secrets(text: str, own: Sequence[re.Pattern[str]] = ()) -> list[Span]:
    """In order, and without overlap. What one of the user's `own` patterns matches comes first."""
    spaced = re.sub("[\u00a0\u2009\u202f]", " ", re.sub("[\u2010-\u2013]", "-", text))
    taken, found = bytearray(len(text)), []
    for span in _candidates(spaced, own):
        end = span.start + len(span.text)
        if span.text.strip() and not any(taken[span.start : end]):
            taken[span.start : end] = b"\x01" * len(span.text)
            found.append(Span(span.start, text[span.start : end], span.kind))
    return sorted(found, key=lambda span: span.start)


def _candidates(text: str, own: Sequence[re.Pattern[str]]) -> Iterator[Span]:
    def before(match: re.Match[str]) -> str:
        return text[max(0, match.start() - CUE_CHARACTERS) : match.start()]

    def every(pattern: re.Pattern[str], kind: SecretKind) -> Iterator[Span]:
        return (Span(match.start(), match[0], kind) for match in pattern.finditer(text))

    phones = PhoneNumberMatcher(text, None, Leniency.POSSIBLE)  # those with a country's code
    found = [
        *every(EMAIL, "email"),
        *(span for span in every(IBAN, "account") if _is_iban(span.text)),
        *(Span(phone.start, phone.raw_string, "phone") for phone in phones),
        *(span for span in every(CARD, "card") if luhn.is_valid(digits_of(span.text))),
        *every(DATE, "date"),
        *every(ADDRESS, "address"),
        *every(POSTCODE, "address"),
    ]
    for match in PHONE.finditer(text):
        if 7 <= len(digits_of(match[0])) <= 19 and not re.fullmatch(r"\d+\.\d+", match[0]):
            is_account = ACCOUNT_CUE.search(before(match)) and not PHONE_CUE.search(before(match))
            found.append(Span(match.start(), match[0], "account" if is_account else "phone"))
    for match in NUMBER.finditer(text):
        cued = ACCOUNT_CUE.search(before(match)) or match[0][0].isalpha()
        if len(digits_of(match[0])) >= (4 if cued else 6):
            is_phone = PHONE_CUE.search(before(match))
            found.append(Span(match.start(), match[0], "phone" if is_phone else "account"))
    found += (name for match in NAME.finditer(text) for name in _names(match))
    kinds = {(span.start, span.text): span.kind for span in reversed(found)}
    for pattern in own:
        for match in pattern.finditer(text):
            yield Span(match.start(), match[0], kinds.get((match.start(), match[0]), "listed"))
    yield from found


def _names(run: re.Match[str]) -> Iterator[Span]:
    """Two to four capitalised words, between those such as Dear that are no part of a name."""
    if ORGANISATION.search(run[0]) and not run[0].startswith("Dear "):
        return
    masked = re.sub(r"\S+", lambda w: "|" * len(w[0]) if _ends_a_name(w[0]) else w[0], run[0])
    for part in re.finditer(r"[^| ]+(?: [^| ]+)+", masked):
        if part[0].count(" ") < 4 and not ORGANISATION.search(part[0]):
            yield Span(run.start() + part.start(), part[0], "name")


def _ends_a_name(word: str) -> bool:
    return len(word) > 1 and word.casefold() in NOT_IN_A_NAME
