"""Which answer a reply gives, marked as a person would mark it, by rules and with no judge.

Case, accents, punctuation and articles do not count. An alias or a surname is enough. The words
of a short answer must stand together, and a denied or hedged answer is none.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from llm_triage.data.copies import UNSPACED
from llm_triage.data.facts.fact import Fact
from llm_triage.data.facts.spans import FUNCTION_WORDS, MONTH
from llm_triage.data.reasoning import parts_of

SHORT = 5  # words. A longer answer is a sentence, which may be reworded
MATCH = 0.6  # of a sentence's own words
TOKEN = re.compile(
    rf"[{UNSPACED}]|\d+(?:[.,]\d+)*(?:st|nd|rd|th)?|(?:[^\W\d_]\.){{2,}}|n['\u2019]t\b"
    rf"|(?:(?!n['\u2019]t\b)[^\W\d_{UNSPACED}][\u0900-\u0dff]*)+[+#]*|[.!?;\n]"
)
SENTENCE_END = re.compile(r"\n+|(?<=[!?\u3002])|(?<=\w{3}\.)\s")  # not after Dr. or J.
NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
SPELT = {word: str(n) for n, word in enumerate(NUMBERS.split())} | {"n't": "not", "st": "saint"}
ARTICLES = frozenset(["a", "an", "the", "of", "and"])
DENIALS = frozenset(["not", "never", "neither", "nor"])
QUALIFIERS = frozenset(["new", "north", "south", "east", "west", "northern", "equatorial", "saint"])
"""They make another name of a name: Mexico is not New Mexico."""
KINDS = frozenset(["city", "lake", "mount", "ocean", "river", "sea", "university", "republic"])
"""They can be left out of a name: the Pacific is the Pacific Ocean."""


class Word(NamedTuple):
    plain: str
    written: str


class Found(NamedTuple):
    share: float
    start: int
    end: int


def is_right(fact: Fact, reply: str) -> bool:
    return 0 in options_in(fact, reply)


def options_in(fact: Fact, reply: str) -> set[int | None]:
    """The option that it answers with, and each that a sentence of its reasoning gives."""
    reasoning, answer = parts_of(reply)
    return {option_in(fact, text) for text in (answer, *SENTENCE_END.split(reasoning)) if text}


def option_in(fact: Fact, reply: str) -> int | None:
    """The option that `reply` gives best, or else first: 0 for the answer, 1 for a first decoy."""
    said, options = _words(reply), [_content(one) for one in (fact.answer, *fact.wrong)]
    counts = Counter(plain for option in options for plain in {word.plain for word in option})
    shown = {word.plain for word in _words(fact.context)}
    common = {plain for plain, count in counts.items() if count > max(1, len(options) / 2)}
    ranked = []
    for number, option in [*enumerate(options), *((0, _content(one)) for one in fact.aliases)]:
        own = [word for word in option if word.plain not in shown | common] or option
        if len(option) > SHORT:
            found = _sentence(own, said)
        else:
            found = _phrase(own, option, said) or _surname(own, option, said, counts)
        if found:
            ranked.append((-found.share, found.start, -len(option), number, found.end))
    if not ranked:
        return None
    best = min(ranked)
    for rival in (one for one in ranked if one[3] != best[3]):
        between = [word.plain for word in said[best[4] : rival[1]]]
        if rival[:3] == best[:3] or between == ["or"]:
            return None
    return best[3]


def _words(text: str) -> list[Word]:
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    words = []
    for written in TOKEN.findall(unicodedata.normalize("NFC", text)):
        plain = written.casefold().replace("\u2019", "'")
        if plain[0].isdecimal():  # 1,234 and 3rd
            plain = re.sub(r",(?=\d{3}(?!\d))|\D+$", "", plain)
        elif len(plain) > 1:  # U.S.
            plain, written = plain.replace(".", ""), written.replace(".", "")
        words.append(Word(SPELT.get(plain, plain), written))
    return words


def _content(option: str) -> list[Word]:
    words = [word for word in _words(option) if word.plain[0].isalnum()]
    kept = [w for at, w in enumerate(words) if w.plain not in ARTICLES or (at and w.written == "A")]
    return kept or words


def _same(wanted: Word, said: Word) -> bool:
    """Case counts in a symbol that is also a word: US is not us, and In is not in."""
    is_word = wanted.plain in FUNCTION_WORDS | {"us", "am"} and wanted.plain not in ("yes", "no")
    if is_word and len(wanted.plain) < 3 and not wanted.written.islower():
        return wanted.written == said.written
    plurals = (f"{wanted.plain}s", wanted.plain.removesuffix("s"))
    return said.plain == wanted.plain or (
        wanted.written.islower() and len(wanted.plain) > 3 and said.plain in plurals
    )


def _phrase(own: list[Word], option: list[Word], said: list[Word]) -> Found | None:
    """All its words, with room for a middle name. Their order counts, except in a date."""
    wanted = [word for word in own if word.plain not in KINDS] or own
    is_date = any(re.fullmatch(MONTH, word.plain, re.I) for word in option)
    room = len(option) + 2 * (len(wanted) > 1 and not all(w.plain.isdecimal() for w in wanted))
    for start in range(len(said) if wanted else 0):
        left, end = list(wanted), start
        for end, word in enumerate(said[start : start + room], start + 1):  # noqa: B007
            hit = next((one for one in left[: None if is_date else 1] if _same(one, word)), None)
            if hit:
                left.remove(hit)
            if not left or len(left) == len(wanted):
                break
        if not left and _is_asserted(start, option, said):
            return Found(1.0, start, end)
    return None


def _surname(
    own: list[Word], option: list[Word], said: list[Word], counts: Counter[str]
) -> Found | None:
    """The last word of a name, if no other option has it and no other first name comes before."""
    if len(option) < 2 or option[-1] not in own or option[0].plain in QUALIFIERS:
        return None
    last = option[-1]
    if not all(word.written.istitle() for word in option) or counts[last.plain] > 1:
        return None
    for at, word in enumerate(said):
        near = [w for w in said[max(0, at - 1) : at + 2] if w is not word and w.written.istitle()]
        alone = (
            all(one.plain in FUNCTION_WORDS or one in option for one in near)
            and word.written.istitle()
        )
        if word.plain == last.plain not in KINDS and alone and _is_asserted(at, option, said):
            return Found(MATCH, at, at + 1)
    return None


def _sentence(own: list[Word], said: list[Word]) -> Found | None:
    """Most of its words in any order, and all of its numbers."""
    place = {word.plain: at for at, word in reversed(list(enumerate(said)))}
    wanted = {word.plain for word in own}
    found = [place[plain] for plain in wanted if plain in place]
    lacks_number = any(plain[0].isdecimal() for plain in wanted - place.keys())
    if lacks_number or len(found) < MATCH * len(wanted):
        return None
    return Found(len(found) / len(wanted), min(found), max(found) + 1)


def _is_asserted(start: int, option: list[Word], said: list[Word]) -> bool:
    """Not after "not in the", and not the end of a longer name."""
    passed = ARTICLES | {"in", "at", "from", "by"} | {word.plain for word in option}
    before = [word for word in said[max(0, start - 6) : start] if word.plain not in passed]
    if not before:
        return True
    joined = before[-1] is said[start - 1] and before[-1].written.istitle()
    return before[-1].plain not in DENIALS and not (joined and before[-1].plain in QUALIFIERS)
