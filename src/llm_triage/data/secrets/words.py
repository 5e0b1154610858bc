"""Text as words and digits, whatever its script, spacing or case."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from llm_triage.data.facts.spans import FUNCTION_WORDS

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
"""Scripts that put no space around a word. Each of their characters counts as one."""
LETTER = r"(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])"  # with accents and vowel signs
WORD = re.compile(rf"\d+|[{UNSPACED}]|(?:(?![{UNSPACED}]){LETTER})+")
OTHER_DIGIT = re.compile(r"[^\D0-9]")


def latin_digits(text: str) -> str:
    return OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)


def words_of(text: str) -> list[str]:
    """In lower case. A run of digits is a word of its own."""
    return WORD.findall(latin_digits(unicodedata.normalize("NFKC", text).casefold()))


def normal(text: str) -> str:
    return " ".join(words_of(text))


def digits_of(text: str) -> str:
    return latin_digits(re.sub(r"\D", "", text))


def content(words: Iterable[str]) -> float:
    """How many of these words carry meaning. Three letters, or a Chinese character, are half."""
    return sum(
        1 if len(word) > 3 else 0.5
        for word in set(words) - FUNCTION_WORDS
        if len(word) > 2 or word.isdecimal() or re.match(f"[{UNSPACED}]", word)
    )


def pattern_of(value: str) -> re.Pattern[str]:
    """The value in any case, and with any spacing or punctuation between its words or digits."""
    pieces = re.findall(rf"\d|{WORD.pattern}", value) or [value]
    body = r"[\W_]{0,3}".join(map(re.escape, pieces))
    return re.compile(rf"(?<![A-Za-z0-9]){body}(?![A-Za-z0-9])", re.IGNORECASE)
