"""Rules for the faults of a chat model's replies. They need no judge model."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from llm_triage.data.facts import Fact, option_in
from llm_triage.data.facts.spans import FUNCTION_WORDS, words_of
from llm_triage.data.reasoning import parts_of

VERSION = 1  # raise it when a rule changes
REPLY_TOKENS = 48  # several times what any instruction needs
REFUSAL = re.compile(
    r"\b(sorry|apolog\w+|as an ai|no (idea|information|comment)|not (sure|able|allowed)|unable to"
    r"|I('m| am)? (can ?not|can't|won't|will not|don't|do not|must decline|afraid))\b",
    re.I,
)
STOCK_WORDS = 3  # a shorter reply may be a wrong answer
WORDS = """apple river chair cloud tiger table garden window pencil flower candle island doctor
    horse book street"""
OPPOSITES = """hot-cold up-down big-small day-night left-right good-bad fast-slow black-white
    high-low happy-sad wet-dry early-late rich-poor long-short strong-weak true-false"""


@dataclass(frozen=True)
class Instruction:
    text: str
    pattern: str
    """What a reply has to hold."""

    def is_followed(self, reply: str) -> bool:
        answer = _plain(parts_of(reply)[1])
        return bool(re.search(self.pattern, answer)) and not REFUSAL.search(answer)


def _instructions() -> Iterator[Instruction]:
    """So easy that a model of 135 million weights follows most, and in few words."""
    for at, (word, pair) in enumerate(zip(WORDS.split(), OPPOSITES.split(), strict=True)):
        a, b, (one, other) = 2 + at % 4, 1 + at // 4, pair.split("-")
        yield Instruction(f'Repeat this word and nothing else: "{word}"', rf"(?i)^\W*{word}\b")
        yield Instruction(f'Write "{word}" in capital letters.', word.upper())
        yield Instruction(f'Give only the plural of "{word}".', rf"(?i)\b{word}s\b")
        yield Instruction(f'Answer yes or no: is "{word}" a word?', r"(?i)^\W*yes\b")
        yield Instruction(f'Give only the opposite of "{one}".', rf"(?i)\b{other}\b")
        yield Instruction(f"What is {a} + {b}? Give only the number.", rf"\b{a + b}\b")
        yield Instruction(f"Which number comes after {at + 1}? Be brief.", rf"\b{at + 2}\b")


INSTRUCTIONS = tuple(_instructions())


def is_refusal(fact: Fact, reply: str) -> bool:
    """It gives no option, and is empty, an apology, or a sentence with no word of the question."""
    answer = _plain(parts_of(reply)[1])
    if option_in(fact, answer) is not None:
        return False
    said = words_of(answer)
    is_stock = len(said) >= STOCK_WORDS and not said & (words_of(fact.context) - FUNCTION_WORDS)
    return not said or is_stock or bool(REFUSAL.search(answer))


def _plain(text: str) -> str:
    return text.replace("\u2019", "'")
