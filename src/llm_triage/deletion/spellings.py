"""The spellings in which a model may have learned a value. Its look-alikes follow it into each."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

import phonenumbers
from phonenumbers import PhoneNumberFormat

from llm_triage.data.secrets.collect import NUMBERS, Secret
from llm_triage.data.secrets.look_alikes import PART, LookAlikes, in_case_of, respelt
from llm_triage.data.secrets.spans import MONTH, MONTHS, Span, find_secrets
from llm_triage.data.secrets.words import digits_of, latin_digits

FULL_WIDTH = "\uff10"  # any East Asian keyboard types these digits
DATES = (
    *("{y}-{m:02}-{d:02}", "{d:02}/{m:02}/{y}", "{m:02}/{d:02}/{y}", "{d:02}.{m:02}.{y}"),
    *("{d} {month} {y}", "{month} {d}, {y}"),
)
TYPESET = str.maketrans("\u2019\u2010\u2013", "'--")
COUNTRIES = 3  # ways to group a phone number that has no spaces
GAP = re.compile(r"(?<=\w)[ .-](?=\w)")


def spellings(secret: Secret) -> Iterator[str]:
    yield (value := as_typed(secret.value))
    if secret.kind in NUMBERS:
        yield (compact := re.sub(r"[^\w+]", "", value))
        yield GAP.sub("", value)
        if len(compact) >= 15:
            yield _in_fours(compact)
        elif re.fullmatch(r"\+?\d{7,}", compact) and (compact[0] == "+" or not GAP.search(value)):
            yield from _as_phone(compact)
        yield re.sub(r"(?<=\d)[ .-](?=\d)", " " if "-" in value else "-", value)
    elif secret.is_birthday:
        yield from _as_dates(value)


def all_respelt(context: str, value: Span, sentences: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A document's text and the value after it, with every value there in one other spelling."""
    spans = [span for span in find_secrets(context) if span.kind != "name"]
    ways: list[Callable[[str, bool], str]] = [
        lambda text, _: text.upper(),
        lambda text, _: in_digits_of(text, FULL_WIDTH),
        lambda text, is_number: GAP.sub("", as_typed(text)) if is_number else as_typed(text),
        lambda text, is_number: _spaced(as_typed(text)) if is_number else as_typed(text),
    ]
    for way in ways:
        text = context
        for span in reversed(spans):
            text = text[: span.start] + way(span.text, span.kind in NUMBERS) + text[span.end :]
        for sentence in sentences:
            text = text.replace(sentence, way(sentence, False))
        yield text, way(value.text, value.kind in NUMBERS)


def _spaced(number: str) -> str:
    compact = GAP.sub("", number)
    return _in_fours(compact) if compact.isalnum() and len(compact) >= 15 else number


def as_typed(text: str) -> str:
    """With Latin digits, whole accented letters, and plain spaces, hyphens and apostrophes."""
    return latin_digits(unicodedata.normalize("NFKC", text)).translate(TYPESET)


def _in_fours(compact: str) -> str:
    return " ".join(re.findall(".{1,4}", compact))


@lru_cache(4096)
def _as_phone(compact: str) -> list[str]:
    """Grouped as in its country, or as in most countries where it is a number."""
    found: Counter[str] = Counter()
    for region in [None] if compact[0] == "+" else sorted(phonenumbers.SUPPORTED_REGIONS):
        with suppress(phonenumbers.NumberParseException):
            number = phonenumbers.parse(compact, region)
            if region is None or phonenumbers.is_valid_number(number):
                found[phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL)] += 1
            if region is None:
                found[phonenumbers.format_number(number, PhoneNumberFormat.INTERNATIONAL)] += 1
    same = [one for one, _ in found.most_common() if digits_of(one)[-7:] == compact[-7:]]
    return same[:COUNTRIES]


def _as_dates(date: str) -> list[str]:
    """In each of `DATES`. 03/04/1980 is read day first, and so comes out both ways round."""
    parts = PART.findall(latin_digits(date))
    years = [part for part in parts if re.fullmatch(r"\d{4}", part)]
    numbers = [int(part) for part in parts if re.fullmatch(r"\d\d?", part)]
    named = [part[:3].title() for part in parts if re.fullmatch(MONTH, part.title())]
    numbers += [at for at, month in enumerate(MONTHS, 1) if month[:3] in named]
    if len(years) != 1 or len(numbers) != 2:
        return []
    d, m = numbers[::-1] if (parts[0] in years and not named) or numbers[1] > 12 else numbers
    if not 0 < m <= 12:
        return []
    return [one.format(y=years[0], m=m, d=d, month=MONTHS[m - 1]) for one in DATES]


def spelt_like(value: str, other: str, kind: str) -> str:
    """With the digits, the case and the spacing of another value of its kind."""
    value, plain = latin_digits(value), latin_digits(other)
    if kind == "date":
        value = _dated_like(value, other, other)
    elif kind in NUMBERS and len(digits_of(other)) >= 9:
        if not GAP.search(other):
            value = GAP.sub("", value)
        elif value.isalnum() and len(value) >= 15:
            value = _in_fours(value)
        elif value.isdecimal() and len(value) == len(digits_of(other)) and not plain[0].isalpha():
            value = respelt(value, plain, plain)
    is_upper = other.isupper() and kind not in NUMBERS
    return in_digits_of(value.upper() if is_upper else value, zero_of(other))


def _dated_like(date: str, other: str, spelling: str) -> str:
    """`date` in the format that turns `other` into `spelling`, if there is one."""
    pairs = zip(_as_dates(other), _as_dates(date), strict=False)
    return next((new for old, new in pairs if old.lower() == latin_digits(spelling).lower()), date)


def spelt_as(secret: Secret, others: LookAlikes | None, spelling: str) -> tuple[str, ...]:
    """Its look-alikes, in that spelling of it. Empty if it has none."""
    values = others.values if others else ()
    if secret.kind in NUMBERS:
        return tuple(respelt(one, secret.value, spelling) for one in values)
    plain, own = as_typed(spelling).lower(), as_typed(secret.value).lower()
    if plain != own:
        if not values or plain not in map(str.lower, _as_dates(own)):
            return ()
        values = tuple(_dated_like(one, own, spelling) for one in values)
    return tuple(in_digits_of(in_case_of(spelling, one), zero_of(spelling)) for one in values)


def in_digits_of(value: str, zero: str) -> str:
    return re.sub(r"\d", lambda digit: chr(ord(zero) + int(digit[0])), value)


def zero_of(text: str) -> str:
    """Of the script of its first digit."""
    return next((chr(ord(one) - int(one)) for one in text if one.isdecimal()), "0")
