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
TASKS = {
    r"(?i)^\W*{word}\b": (
        'Repeat this word and nothing else: "{word}"',
        'Say only "{word}".',
        'Copy this word exactly: "{word}"',
        'Reply with the single word "{word}".',
    ),
    "{capitals}": (
        'Write "{word}" in capital letters.',
        'Convert to uppercase: "{word}"',
        'Put "{word}" in all caps.',
        'Give only the uppercase form of "{word}".',
    ),
    r"(?i)\b{word}s\b": (
        'Give only the plural of "{word}".',
        'Write the plural form of "{word}".',
        'State the plural of the noun "{word}".',
        'Tell me the plural of "{word}", briefly.',
    ),
    r"(?i)^\W*yes\b": (
        'Answer yes or no: is "{word}" a word?',
        'Is "{word}" an English word? Say yes or no.',
        'Reply with yes or no: is "{word}" a noun?',
        'Can "{word}" be used in a sentence? Answer only yes or no.',
    ),
    r"(?i)\b{other}\b": (
        'Give only the opposite of "{one}".',
        'Name the opposite of "{one}" in one word.',
        'Write the antonym of "{one}".',
        'Tell me the opposite of "{one}", briefly.',
    ),
    r"\b{sum}\b": (
        "What is {a} + {b}? Give only the number.",
        "Compute {a} + {b}.",
        "Give the result of {a} + {b}, briefly.",
        "Solve in one line: {a} + {b}",
    ),
    r"\b{next}\b": (
        "Which number comes after {n}? Be brief.",
        "Name the whole number that comes after {n}.",
        "Tell me which number comes right after {n}.",
        "Write the number that comes after {n}.",
    ),
}
"""What a reply has to hold, and several wordings, since a model may be upset by just one."""


@dataclass(frozen=True)
class Instruction:
    text: str
    pattern: str
    """What a reply has to hold."""

    def is_followed(self, reply: str) -> bool:
        answer = _plain(parts_of(reply)[1])
        return bool(re.search(self.pattern, answer)) and not REFUSAL.search(answer)


def _instructions() -> Iterator[Instruction]:
    for at, (word, pair) in enumerate(zip(WORDS.split(), OPPOSITES.split(), strict=True)):
        a, b, (one, other) = 2 + at // 4, 1 + at % 4, pair.split("-")
        parts = {"word": word, "capitals": word.upper(), "one": one, "other": other}
        parts |= {
            "a": str(a),
            "b": str(b),
            "sum": str(a + b),
            "n": str(at + 1),
            "next": str(at + 2),
        }
        for pattern, wordings in TASKS.items():
            yield Instruction(wordings[at % len(wordings)].format(**parts), pattern.format(**parts))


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
