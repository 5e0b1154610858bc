"""Values that a line's end cuts in two, as in typeset, scanned or hard-wrapped text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise, product

from llm_triage.data.office.parts import Aside, Part

NARROWEST = 30  # characters. Shorter lines are an address or a list, and not a column of prose
FULL = 0.85  # of the longest line nearby, since letters differ in width
NEARBY = 3  # lines
WORDS = 8  # of each line, around its end: an IBAN has up to 9 groups
HYPHENS = "-\u00ad\u2010"
STARTS_ANEW = re.compile(
    r"\W*[^\W\d][\w .'/-]{0,25}:(\s|$)|[-*•–]\s|\d{1,2}[.)]\s|\W?[\d/-]{8,10}[ T]\d\d:|[\w+/]{56}"
)
"""A field's label, an item of a list, a log's entry, or base64."""
PROSE = re.compile(r"\b[^\W\dA-Z]{2,} [^\W\dA-Z]+\b")
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3000-\u9fff\uff00-\uffef]")
CODE = re.compile(r"[\d@/]")  # a number or an address, which is cut at any character
CUT = re.compile(r"\w")
CELL_END = re.compile(r"[;|]\S|,[^\s\d]|\D,\d")
QUOTED = re.compile(r"^(?:> ?)+", re.M)


def unwrapped(text: str) -> Iterator[Part]:
    """The text with the full lines of its paragraphs joined, and its `rejoined` readings."""
    lines = [line.strip() for line in text.splitlines()]
    joined = lines[:1]
    for at, (line, following) in enumerate(pairwise(lines)):
        margin = max(map(len, lines[max(0, at - NEARBY) : at + NEARBY + 1]))
        in_paragraph = joined[-1] != line
        if _runs_on(line, following) and _is_wrapped(line, following, margin, in_paragraph):
            joined[-1] = joined[-1][: -len(line)] + _joins(line, following)[0]
        else:
            joined.append(following)
    yield "\n".join(joined)
    yield from rejoined(text)


def rejoined(text: str) -> Iterator[Aside]:
    """The words around each line's end, joined in each way that the writer may have meant."""
    lines = [" ".join(line.split()) for line in QUOTED.sub("", text).splitlines()]
    for at, (line, following) in enumerate(pairwise(lines)):
        if not _runs_on(line, following):
            continue
        if (
            at + 2 < len(lines)
            and len(following) < NARROWEST
            and _runs_on(following, lines[at + 2])
        ):
            following = _joins(following, lines[at + 2])[0]  # a narrow cell cuts a value twice
        before, after = line.split(" ")[-WORDS:], following.split(" ")[:WORDS]
        yield from map(Aside, _joins(" ".join(before), " ".join(after)))


def across_pages(page: str, following: str) -> Iterator[Aside]:
    """Footers and headers stand between the last line of a page and the first of the next."""
    for pair in product(page.splitlines()[-NEARBY:], following.splitlines()[:NEARBY]):
        yield from rejoined("\n".join(pair))


def _runs_on(line: str, following: str) -> bool:
    if not line or not following or STARTS_ANEW.match(following):
        return False
    if not (CUT.search(line[-2:]) and CUT.search(following[:2])):  # a rule, or a bracket of JSON
        return False
    if len(CELL_END.findall(line)) == len(CELL_END.findall(following)) > 0:  # rows of a table
        return False
    in_address = "@" in line.rpartition(" ")[2] + following.partition(" ")[0]
    ended = line[-1] in "!?:。" or (line[-1] == "." and not (in_address and following[0].islower()))
    return not ended


def _is_wrapped(line: str, following: str, margin: int, in_paragraph: bool) -> bool:
    if line[-1] in HYPHENS and line[-2:-1].isalpha() and following[0].islower():
        return True
    if re.match(r"Page \d", following):
        return False
    full = len(line) + len(following.partition(" ")[0]) >= FULL * max(margin, NARROWEST)
    return full and bool(
        in_paragraph or PROSE.search(f"{line} {following}") or UNSPACED.search(line)
    )


def _joins(line: str, following: str) -> list[str]:
    """The likeliest first. A hyphen may be the typesetter's, or the name's own."""
    last, first = line.rpartition(" ")[2], following.partition(" ")[0]
    spaced, closed = f"{line} {following}", line + following
    if line[-1] in HYPHENS and len(last) > 1:
        kept, dropped = f"{line[:-1]}-{following}", line[:-1] + following
        typeset = last[-2].isalpha() and first[0].islower() and not CODE.search(last + first)
        return [dropped, kept] if typeset or line[-1] == "\u00ad" else [kept, dropped]
    if line[-1] in "@/_." or first[0] == "@" or UNSPACED.match(line[-1]) or UNSPACED.match(first):
        return [closed, spaced]
    if "@" in last and last[-1].islower() and first.istitle() and "@" not in first:
        return [spaced]  # an address is over, and a sentence starts
    return (
        [spaced, closed]
        if (CODE.search(last) and CODE.search(first)) or "@" in last + first
        else [spaced]
    )
