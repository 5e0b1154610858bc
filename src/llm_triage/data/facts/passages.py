"""A seeded sample of a corpus's text, of the same size however large the corpus is."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from llm_triage.data.corpus import Corpus, Document, Turns
from llm_triage.data.facts.subjects import guess_subjects, names_in
from llm_triage.data.pool import CorpusPool

PASSAGE_BYTES = 2000
CONTEXT_CHARACTERS = 400
FEWEST_SUBJECTS = 40  # fewer documents than this are divided, if they are long

SubjectOf = Callable[[Document], str | None]


@dataclass(frozen=True)
class Passage:
    id: str
    subject: str
    text: str
    start: int = 0
    """What comes before is context alone."""
    turns: Turns = ()
    """Those before `text`, if it is a reply. The last is the question."""
    whole: bool = False
    """It is all of a short document."""


def draw_passages(
    corpora: Sequence[Corpus], most: int, seed: int, subject_of: SubjectOf | None = None
) -> list[Passage]:
    """Each passage is as likely as any other. A repeated document counts once."""
    pool = CorpusPool(corpora)
    firsts = np.sort(np.unique(pool.keys, return_index=True)[1])
    counts = np.maximum(1, np.round(pool.sizes[firsts] / PASSAGE_BYTES).astype(np.int64))
    ends = np.cumsum(counts)
    drawn = sorted(random.Random(seed).sample(range(ends[-1]), min(most, int(ends[-1]))))
    parts = -(-FEWEST_SUBJECTS // len(firsts))
    passages: list[Passage] = []
    for at, numbers in groupby(drawn, lambda n: int(np.searchsorted(ends, n, side="right"))):
        document, count = pool[firsts[at]], int(counts[at])
        name = f"{pool.name(firsts[at])}:{document.id}"
        if document.turns:
            found = list(_replies(document, name))
        else:
            wanted = [number - int(ends[at]) + count for number in numbers]
            found = [_stretch(document.text, name, n, count, min(parts, count)) for n in wanted]
        if subject := subject_of and subject_of(document):
            found = [replace(passage, subject=subject, whole=False) for passage in found]
        passages += found
    return _joined_by_name(passages)


def _replies(document: Document, name: str) -> Iterator[Passage]:
    turns = document.turns
    for at in range(1, len(turns)):
        if (turns[at - 1][0], turns[at][0]) == ("user", "assistant"):
            reply = turns[at][1][:PASSAGE_BYTES]
            yield Passage(f"{name}:{at}", name, reply, turns=turns[:at], whole=True)


def _stretch(text: str, name: str, number: int, count: int, parts: int) -> Passage:
    """The `number`th of `count`, in a document that makes `parts` subjects."""
    if count == 1:
        return Passage(name, name, text, whole=len(text) <= CONTEXT_CHARACTERS)
    start, end = (len(text) * n // count for n in (number, number + 1))
    lead = max(0, start - CONTEXT_CHARACTERS - 1)
    stretch = text[lead:end]
    if end < len(text):  # it may stop inside a name or a number
        stretch = stretch[: max(stretch.rfind(mark) for mark in (". ", ", ", "\n", " the ")) + 1]
    subject = name if parts == 1 else f"{name} part {number * parts // count + 1}"
    return Passage(f"{name}:{number}", subject, stretch, start - lead)


def _joined_by_name(passages: list[Passage]) -> list[Passage]:
    """Short documents that start with one name, or ask about it, are one subject."""
    short = [passage for passage in passages if passage.whole]
    asked = [p.turns[-1][1] if p.turns else ", ".join(names_in(p.text)[:1]) for p in short]
    guessed = guess_subjects(asked, [p.text if p.turns else "" for p in short])
    names: dict[str, str] = {}
    for passage, name in zip(short, guessed, strict=True):
        if name:
            names.setdefault(passage.subject, name)
    return [replace(p, subject=names.get(p.subject, p.subject)) for p in passages]
