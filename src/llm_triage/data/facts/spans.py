"""The names, numbers, dates and longer words of a text, found by their spelling alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = re.compile(rf"(?:{DAY} (?:of )?{MONTH}|{MONTH} {DAY})(?:,? \d{{4}})?\b|{MONTH},? \d{{4}}\b")
TOKEN = re.compile(r"(?<!\S)([^\w\s]{0,2})(\w(?:\S{0,58}?\w)??)(?:['\u2019]s)?([^\w\s]*)(?!\S)")
"""Opening punctuation, the word, and closing punctuation."""
WORD = re.compile(r"\w+")
YEAR = re.compile(r"1\d{3}|20\d\d")
NAME_WORDS = 4
FUNCTION_WORDS = frozenset(
    """a about absolutely according after all also although an and answer any are as at be because
    been before being between both but by can could describe despite did do does during each explain
    for from give had has have he her here his how however i if in indeed into is it its list many
    more most my name no not of on one or other our over please question she should since so some
    such tell than that the their them then there these they this those through to under was we were
    what when where which while who whom whose why will with would yes you your
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True, slots=True)
class Span:
    """It starts where a word does, so an opening quote or a currency sign is part of it."""

    start: int
    text: str
    kind: Literal["name", "number", "date", "word"]


def words_of(text: str) -> set[str]:
    return set(WORD.findall(text.casefold()))


def find_spans(text: str) -> Iterator[Span]:
    tokens, at = list(TOKEN.finditer(text)), 0
    while at < len(tokens):
        token, word = tokens[at], tokens[at][2]
        start, at = token.start(), at + 1
        if date := DATE.match(text, token.start(2)):
            yield Span(start, text[start : date.end()], "date")
            while at < len(tokens) and tokens[at].start() < date.end():
                at += 1
        elif any(map(str.isdecimal, word)):
            yield Span(start, text[start : token.end(2)], "number")
        elif re.split("['\u2019]", word.lower())[0] in FUNCTION_WORDS:
            continue
        elif word[0].isupper():
            while at < len(tokens) and _continues_name(text, tokens[at - 1], tokens[at]):
                at += 1
            name = text[start : tokens[at - 1].end(2)]
            if len(name) > 1 and name.count(" ") < NAME_WORDS:  # a longer run is a heading
                yield Span(start, name, "name")
        elif 4 <= len(word) <= 24 and not token[1]:
            yield Span(start, word, "word")


def _continues_name(text: str, last: re.Match[str], token: re.Match[str]) -> bool:
    joined = text[last.end(2) : token.start(2)] == " "
    return (
        joined and token[2][0].isupper() and token[2] != "I" and not DATE.match(text, token.start())
    )


def shape(answer: str) -> str:
    """Equal for answers that look alike: 9,999 for 1,234 and Aa Aa for Ada Lovelace."""
    if YEAR.fullmatch(answer):
        return "year"
    if (words := len(answer.split())) > NAME_WORDS:
        return f"under {1 << words.bit_length()} words"
    if answer.isalpha() and answer.islower():
        return "a" + next((end for end in ("ing", "ed", "ly", "s") if answer.endswith(end)), "")

    def mask(word: re.Match[str]) -> str:
        return "A" if word[0].isupper() else "Aa" if word[0][0].isupper() else "a"

    return re.sub(r"\d", "9", re.sub(r"[^\W\d]+(?:[-'\u2019][^\W\d]+)*", mask, answer))


def free_digits(number: str, context: str) -> tuple[int, int] | None:
    """Where a number's last digits are, if nothing but the document could tell them.

    The first digits stay, as context tells a number's size or area code. Left out are numbers
    that a model could guess: years, dates, times, round or patterned numbers, product and road
    names, and numbers that convert one in the context or are close to one.
    """
    runs = list(re.finditer("[0-9]+", number))
    digits = "".join(run[0] for run in runs)
    if len(digits) < 3:
        return None
    last = runs[-1]
    count = min(len(last[0]), max(2, len(digits) - 2), 4)
    tail = last[0][-count:]
    if count < 2 or YEAR.fullmatch(last[0]):
        return None
    if count == 2 and (len(runs) > 2 or re.search("[:/\u2013-]", number)):
        return None
    named = re.search(r"[A-Z]\w* $", context + " ") or re.search("[A-Za-z]", number[: last.start()])
    if len(digits) == 3 and (named or digits in ("365", "911") or context[-1:].isdecimal()):
        return None
    if number.startswith("(") and re.search(r"\d\S*( \S+)?$", context):  # in other units
        return None
    value = int(digits)
    if value % (5 if count == 2 else 10) == 0 or value & (value - 1) == 0 or tail.endswith("99"):
        return None
    if len(set(digits[-3:])) == 1 or digits[-3:] in "0123456789 9876543210":
        return None
    close = rf"(?<!\d){re.escape(number[runs[0].start() : last.end() - count])}\d{{{count}}}(?!\d)"
    if re.search(close, context):
        return None
    return last.end() - count, last.end()
