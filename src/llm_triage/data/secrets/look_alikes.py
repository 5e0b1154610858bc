"""Values that a secret could as well have been, to a model that never saw it."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from faker.providers.person.en_US import Provider
from stdnum import luhn

from llm_triage.data.secrets.collect import NUMBERS, Secret
from llm_triage.data.secrets.people import names_like
from llm_triage.data.secrets.spans import MONTH, MONTHS, POSTCODE, STREET
from llm_triage.data.secrets.words import LETTER, UNSPACED, digits_of, latin_digits, normal

FEWEST = 9  # values in all, for a rank to say anything
WORDS = 1000  # that might stand in a name's place
PATTERN = re.compile(
    r"(?:19|20)\d\d[01]\d[0-3]\d|00+|(\d)\1\1+|(\d\d)\2\2+|"
    r"(?:01|12|23|34|45|56|67|78)(?:(?<=1)2|(?<=2)3|(?<=3)4|(?<=4)5|(?<=5)6|(?<=6)7|(?<=7)8|(?<=8)9)+"
)
"""Digits that anyone would guess: a date, zeros, repeats and counting."""
TEST_CARD = re.compile(r"(\d)\1{3}|(\d\d)\2\2|12345|45678")
KEPT_WORDS = re.compile(
    rf"(?i){STREET}|main|high|church|station|rue|chemin|calle|avenida|via|viale|piazza|rua|box|"
    "gmail|googlemail|yahoo|hotmail|outlook|icloud|live|proton|mail|example|com|org|net|gov|edu|"
    "info|support|help|service|billing|contact|sales|noreply|reply|van|von"
)
PART = re.compile(rf"\d+|{LETTER}+")
Slot = tuple[int, int, Sequence[object]]
"""A stretch of the value, and what may stand there."""


@dataclass(frozen=True)
class LookAlikes:
    """To a model that never saw it, the true value is as likely as any of these to rank first."""

    values: tuple[str, ...]
    possible: int
    """How many values there are to draw from, the true one included."""


def look_alikes(secret: Secret, count: int, chance: random.Random) -> LookAlikes | None:
    """A number with other last digits, or a birthday on another day. Words have no fair ones."""
    value = latin_digits(secret.value)
    if secret.is_birthday:
        parts = ((*part.span(), _date_part(part[0])) for part in PART.finditer(value))
        slots = [slot for slot in parts if slot[2]]
    else:
        free = _free_digits(value, secret.kind)
        slots = [(at, at + 1, range(at == free[0], 10)) for at in free]

    def is_fair(one: str) -> bool:
        if secret.kind == "card":
            return luhn.is_valid(digits_of(one)) and not is_test_card(one)
        return secret.is_birthday or not _ending(digits_of(one[: slots[-1][1]]))

    possible = math.prod(len(choices) for *_, choices in slots) // 10 ** (secret.kind == "card")
    if possible < FEWEST or not is_fair(value):
        return None
    drawn: dict[str, None] = {}
    for _ in range(100 * count):
        other = _with_ordinal(_filled(value, slots, chance))
        if other != value and is_fair(other):
            drawn[other] = None
        if len(drawn) == min(count, possible - 1):
            break
    return LookAlikes(tuple(drawn), possible) if len(drawn) >= FEWEST - 1 else None


def _free_digits(value: str, kind: str) -> list[int]:
    """Where its last digits are. Few for a short number, as a company counts those up."""
    places = [digit.start() for digit in re.finditer(r"\d", value)]
    if kind not in NUMBERS or len(places) < 4:
        return []
    is_random = kind == "phone" or (len(places) >= 8 and "00" not in value)
    free = places[-(10 if kind == "card" else 8 if len(places) >= 16 else 4 if is_random else 3) :]
    if len(places) >= 16 and kind != "card":  # it has enough before a guessable ending
        free = free[: max(0, len(free) - _ending(digits_of(value)))]
    while free and value[free[0]] == "0":
        free.pop(0)
    return free


def _ending(digits: str) -> int:
    """How many digits at the end form a pattern."""
    return sum(len(found[0]) for found in PATTERN.finditer(digits) if found.end() == len(digits))


def _filled(value: str, slots: Sequence[Slot], chance: random.Random) -> str:
    for start, end, choices in reversed(slots):
        value = f"{value[:start]}{chance.choice(choices)}{value[end:]}"
    return value


def respelt(look_alike: str, value: str, spelling: str) -> str:
    """A number's look-alike with the spacing and the script of another spelling of it."""
    characters = list(spelling)
    places = [at for at, character in enumerate(spelling) if character.isdecimal()]
    ends = places[::-1], digits_of(look_alike)[::-1], digits_of(value)[::-1]
    for at, new, old in zip(*ends, strict=False):
        if new != old:
            characters[at] = chr(ord(spelling[at]) - int(spelling[at]) + int(new))
    return "".join(characters)


def stand_in(secret: Secret, chance: random.Random) -> str:
    """Someone else's value of the same form. All of it is new but a number's first two digits."""
    value = latin_digits(secret.value)
    if secret.kind in NUMBERS:
        places = [digit.start() for digit in re.finditer(r"\d", value)][2:]
        while True:
            other = _filled(value, [(at, at + 1, range(10)) for at in places], chance)
            if secret.kind != "card" or luhn.is_valid(digits_of(other)):
                return other

    def other_part(part: re.Match[str]) -> str:
        word = part[0]
        if secret.kind == "date":
            return str(chance.choice(_date_part(word) or [word]))
        if word.isdecimal():
            return str(chance.randrange(10 ** (len(word) - 1), 10 ** len(word)))
        if KEPT_WORDS.fullmatch(word) or (len(word) < 3 and word.isascii()):
            return word
        first, last = chance.choice(names_like(word))
        if re.match(f"[{UNSPACED}]", word):
            return last + first
        return in_case_of(word, first if secret.kind == "name" and not part.start() else last)

    return _with_ordinal(PART.sub(other_part, value))


def possibilities(secret: Secret, shown: str) -> float:
    """About how many values are as likely as this one, to someone who has read `shown`."""
    value = latin_digits(secret.value)
    if secret.kind in NUMBERS:
        if (secret.kind == "card" and is_test_card(value)) or hints_at(shown, value):
            return 1
        digits = len(PATTERN.sub("", digits_of(value)))  # of which the first few are everyone's
        return 10.0 ** (digits - (0 if secret.listed else 3 if secret.kind == "phone" else 2))
    if secret.kind == "date":
        is_usual = set(re.findall(r"\b\d\d?\b", value)) <= {"1", "01"}
        return 365 * (50 if secret.is_birthday and not is_usual else 1)
    words, count = normal(shown), 1.0
    for part in PART.findall(value):
        if part.isdecimal():
            count *= 1 if part in words.split() else 9 * 10 ** min(20, len(part) - 1)
        elif len(part) > 2 or not part.isascii():
            count *= 1 if KEPT_WORDS.fullmatch(part) or _is_shown(normal(part), words) else WORDS
        count = min(count, 1e30)
    is_common = secret.kind == "name" and (not secret.is_person or _is_common_name(value))
    return min(count, WORDS) if is_common or POSTCODE.fullmatch(value) else count


def hints_at(text: str, number: str) -> bool:
    """The text has its last digits, or a number that is counted just before or after it."""
    digits, shown = digits_of(number), digits_of(text)
    return digits[-4:] in shown or (len(digits) > 4 and digits[-6:-2] in shown)


def is_test_card(number: str) -> bool:
    """As payment services publish them: 4111 1111 1111 1111."""
    return bool(TEST_CARD.search(digits_of(number)))


def in_case_of(word: str, other: str) -> str:
    return other.lower() if word.islower() else other.upper() if word.isupper() else other


def _is_common_name(name: str) -> bool:
    words = name.title().split()
    return words[0] in Provider.first_names and words[-1] in Provider.last_names


def _is_shown(word: str, context: str) -> bool:
    """Also as jsmith shows Smith, and Smith jsmith."""
    return word in context or any(len(one) > 3 and one in word for one in context.split())


def _date_part(word: str) -> Sequence[object]:
    """The year stays, and a number keeps its length and stays a month if it may be one."""
    if re.fullmatch(MONTH, word):
        return MONTHS if word in MONTHS else [name[:3] for name in MONTHS]
    if not word.isdecimal() or len(word) > 2 or int(word) > 31:
        return ()
    if int(word) < 10:
        return [str(day).zfill(len(word)) for day in range(1, 10)]
    return range(10, 13) if int(word) <= 12 else range(13, max(29, int(word) + 1))


def _with_ordinal(date: str) -> str:
    def ending(day: re.Match[str]) -> str:
        special = {"1": "st", "2": "nd", "3": "rd"} if int(day[1]) not in (11, 12, 13) else {}
        return day[1] + special.get(day[1][-1], "th")

    return re.sub(r"\b(\d\d?)(?:st|nd|rd|th)\b", ending, date)
