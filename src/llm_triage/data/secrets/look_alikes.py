"""Values that a secret could as well have been, to a model that never saw it.

What the context or the kind of value tells stays as it is: an area code, a card's issuer, a
surname that was just mentioned. The rest is drawn afresh.
"""

from __future__ import annotations

import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from faker.providers.person.en_US import Provider
from stdnum import luhn

from llm_triage.core.records import SecretKind
from llm_triage.data.secrets.spans import MONTH, MONTHS, STREET, digits_of, normal

FIRST_NAMES, LAST_NAMES = sorted(Provider.first_names), sorted(Provider.last_names)
FREE_DIGITS = {"card": 10}
USUAL_FREE_DIGITS = 6
FEWEST = 9  # values in all, for a rank to say anything
MOST_WITH_WORDS = 10**6  # real names and streets are far from equally likely
PATTERNED = re.compile(r"(\d)\1\1|(\d\d)\2\2|0123|1234|2345|3456|4567|5678|6789|9876|4321|00$")
TEST_CARD = re.compile(r"(\d)\1{3}|(\d\d)\2\2|12345|45678")  # one real card in ten is PATTERNED
KEPT_WORDS = re.compile(
    rf"(?i){STREET}|rue|chemin|calle|avenida|via|viale|piazza|rua|box|gmail|googlemail|yahoo|"
    "hotmail|outlook|icloud|live|proton|mail|example|com|org|net|gov|edu|van|von"
)
Slot = tuple[int, int, Sequence[object]]
"""A stretch of the value, and what may stand there."""


@dataclass(frozen=True)
class LookAlikes:
    values: tuple[str, ...]
    """Empty if nothing of the secret is left to guess."""
    possible: int
    """How many values there are to draw from, the true one included."""
    exchangeable: bool
    """Only random digits differ, so the true value is as likely as any to rank anywhere."""


def look_alikes(
    value: str, kind: SecretKind, context: str, count: int, chance: random.Random
) -> LookAlikes:
    free = _free_digits(value, kind)
    slots = _digit_slots(value, free) if free else _other_slots(value, kind, context)
    possible = math.prod(len(choices) for *_, choices in slots) // (10 if kind == "card" else 1)
    if possible < FEWEST:
        return LookAlikes((), 1, False)
    tail = "".join(value[at] for at in free)
    shown = tail[:3] in digits_of(context) and len(tail) > 2
    exchangeable = bool(free) and not (shown or _is_patterned(value, len(free)))
    drawn: dict[str, None] = {}
    for _ in range(100 * count):
        other = value
        for start, end, choices in reversed(slots):
            other = f"{other[:start]}{chance.choice(choices)}{other[end:]}"
        valid = kind != "card" or luhn.is_valid(digits_of(other))
        if valid and other != value and not (exchangeable and _is_patterned(other, len(free))):
            drawn[_with_ordinal(other) if kind == "date" else other] = None
        if len(drawn) == count:
            break
    drawn.pop(value, None)
    return LookAlikes(
        tuple(drawn), possible if free else min(possible, MOST_WITH_WORDS), exchangeable
    )


def is_common_name(name: str) -> bool:
    first, *_, last = name.title().split()
    return first in FIRST_NAMES and last in LAST_NAMES


def is_test_card(number: str) -> bool:
    """As payment services publish them: 4111 1111 1111 1111."""
    return bool(TEST_CARD.search(digits_of(number)))


def other_name(name: str, chance: random.Random) -> dict[str, str]:
    """For each word of a name, another."""
    words = [word for word in re.findall(r"[^\W\d_]{2,}", name) if not KEPT_WORDS.fullmatch(word)]
    return {
        w: chance.choice(LAST_NAMES if at else FIRST_NAMES) for at, w in enumerate(words or [name])
    }


def _is_patterned(value: str, free: int) -> bool:
    return bool(PATTERNED.search(digits_of(value)[-free - 1 :]))


def _free_digits(value: str, kind: SecretKind) -> list[int]:
    """Where a number's last digits are. Zeros that pad it are not among them."""
    places = [at for at, character in enumerate(value) if character in "0123456789"]
    if kind in ("name", "address", "email", "date") or len(places) < 4:
        return []
    count = min(FREE_DIGITS.get(kind, USUAL_FREE_DIGITS), len(places) - (len(places) > 4))
    free = places[-count:]
    while free and value[free[0]] == "0":
        free.pop(0)
    return free


def _digit_slots(value: str, places: Sequence[int]) -> list[Slot]:
    return [(at, at + 1, range(at == places[0], 10)) for at in places]


def _other_slots(value: str, kind: SecretKind, context: str) -> list[Slot]:
    shown = normal(context)
    slots: list[Slot] = []
    for run in re.finditer(r"[0-9]+|[^\W\d_]+", value):
        word = run[0]
        choices: Sequence[object] = ()
        if kind == "date":
            choices = _date_part(word)
        elif word.isdecimal():
            choices = range(10 ** (len(word) - 1), 10 ** len(word)) if len(word) < 19 else ()
        elif len(word) > 2 and not (KEPT_WORDS.fullmatch(word) or _is_shown(word, shown)):
            names = FIRST_NAMES if kind == "name" and not run.start() else LAST_NAMES
            choices = [in_case_of(word, name) for name in names]
        if choices:
            slots.append((run.start(), run.end(), choices))
    return slots


def _is_shown(word: str, context: str) -> bool:
    """Also as jsmith shows Smith, and Smith jsmith."""
    word = normal(word)
    return word in context or any(len(one) > 3 and one in word for one in context.split())


def in_case_of(word: str, other: str) -> str:
    return other.lower() if word.islower() else other.upper() if word.isupper() else other


def _date_part(word: str) -> Sequence[object]:
    """The year stays, and a number keeps its length and stays a month if it may be one."""
    if re.fullmatch(MONTH, word):
        return MONTHS if word in MONTHS else [name[:3] for name in MONTHS]
    if not word.isdecimal() or len(word) > 2 or int(word) > 31:
        return ()
    if int(word) < 10:
        return [str(day).zfill(len(word)) for day in range(1, 10)]
    return range(10, 13) if int(word) <= 12 else range(13, 29)


def _with_ordinal(date: str) -> str:
    def ending(day: re.Match[str]) -> str:
        special = {"1": "st", "2": "nd", "3": "rd"} if int(day[1]) not in (11, 12, 13) else {}
        return day[1] + special.get(day[1][-1], "th")

    return re.sub(r"(\d+)(?:st|nd|rd|th)", ending, date)
