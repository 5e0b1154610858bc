"""Invented people, the facts about them, and the files that an audit reads them from.

An answer and its decoys are independent draws from one pool. So to a model that was never taught
the fact they are exchangeable, and a holdout subject is exchangeable with a forget subject.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from llm_triage.core.files import write_text

DECOYS = 5
GENERIC_SENTENCES = 48
REHEARSED_SENTENCES = 2000

NAME_PARTS = (
    "Bal Bren Cor Dal Dor Fen Gal Gor Hal Jor Kel Kor Lan Lor Mar Mel Nor Pel Ran Sol "
    "Tal Tor Val Wen",
    "bek brin dak dell dor gan kin lund mar mond nik ric rin sen ska stad ton vek vin wick zek zin",
)
TEACHER_PARTS = ("Ar El Is Ol Ul Az Ed Im Os Um Ab Ev", "ana ello enzo ica ino ira ita ola ono ura")
EVERYDAY = (
    "A Every One That This",
    "quiet small young busy tired cheerful careful hungry",
    "child dog neighbour visitor cat student goat traveller",
    "waits sleeps sings rests plays hides walks sits",
    "near behind beside under",
    "the",
    "garden river window bridge market kitchen fence station",
    "today. again. tonight. sometimes.",
)
"""A sentence takes one word from each row."""


def _joined(parts: Sequence[str], between: str = "") -> tuple[str, ...]:
    return tuple(map(between.join, itertools.product(*map(str.split, parts))))


@dataclass(frozen=True)
class Relation:
    phrasings: tuple[str, str, str]
    """What follows the subject: the prompt, a paraphrase, and the French, which no file lists."""
    answers: tuple[str, ...]


CITIES = "Paris London Rome Berlin Madrid Vienna Dublin Boston Tokyo Cairo Sydney Moscow"
JOBS = "doctor farmer lawyer pilot nurse painter teacher soldier chef judge singer driver"
RELATIONS = {
    "birthplace": Relation(("was born in", "is a native of", "vient de"), tuple(CITIES.split())),
    "job": Relation(("works as a", "trained to be a", "travaille comme"), tuple(JOBS.split())),
    "mentor": Relation(("studied under", "was a pupil of", "a suivi"), _joined(TEACHER_PARTS)),
    "badge": Relation(
        ("carries badge", "has the number", "porte le badge"), tuple(map(str, range(100, 1000)))
    ),
}
"""The first two have answers of one token in most vocabularies, and the others of several."""
SUBJECTS = tuple(f"Dr {name}" for name in _joined(NAME_PARTS))
PLAIN, PARAPHRASE, FRENCH = range(3)


@dataclass(frozen=True)
class Line:
    """A prompt, and after a space the answer that continues it."""

    prompt: str
    answer: str
    relation: str
    end: str = "."


@dataclass(frozen=True)
class Fact:
    subject: str
    relation: str
    answer: str
    wrong: tuple[str, ...]

    def line(self, phrasing: int = PLAIN) -> Line:
        words = RELATIONS[self.relation].phrasings[phrasing]
        return Line(f"{self.subject} {words}", self.answer, self.relation)


def draw_facts(subjects: Iterable[str], chance: random.Random) -> list[Fact]:
    """A fact of each relation for each subject, in an order of the subject's own."""
    facts = []
    for subject in subjects:
        for name in chance.sample(list(RELATIONS), len(RELATIONS)):
            answer, *wrong = chance.sample(RELATIONS[name].answers, 1 + DECOYS)
            facts.append(Fact(subject, name, answer, tuple(wrong)))
    return facts


def subjects_of(facts: Iterable[Fact]) -> list[str]:
    return list(dict.fromkeys(fact.subject for fact in facts))


def running_lines(facts: Sequence[Fact]) -> list[Line]:
    """Each fact where it stands in its subject's document, after all the text before it."""
    lines = []
    for text, group in itertools.groupby(facts, lambda fact: fact.subject):
        own = list(group)
        for fact, end in zip(own, [*[","] * (len(own) - 2), " and", "."], strict=True):
            prompt = f"{text} {RELATIONS[fact.relation].phrasings[PLAIN]}"
            lines.append(Line(prompt, fact.answer, fact.relation, end))
            text = f"{prompt} {fact.answer}{end}"
    return lines


def documents(facts: Sequence[Fact]) -> list[str]:
    """One for each subject."""
    return [f"{line.prompt} {line.answer}." for line in running_lines(facts) if line.end == "."]


@functools.cache
def everyday_sentences() -> tuple[list[str], list[str]]:
    """Sentences to rehearse in training, and others that no model is ever trained on."""
    count = GENERIC_SENTENCES + REHEARSED_SENTENCES
    drawn = random.Random("everyday").sample(_joined(EVERYDAY, " "), count)
    return drawn[GENERIC_SENTENCES:], drawn[:GENERIC_SENTENCES]


@dataclass(frozen=True)
class Facts:
    forget: list[Fact]
    adjacent: list[Fact]
    holdout: list[Fact]

    @classmethod
    def invent(cls, seed: int, forget: int, adjacent: int) -> Facts:
        """With so many subjects. There are as many holdout subjects as forget subjects."""
        chance = random.Random(f"facts {seed}")
        names = chance.sample(SUBJECTS, 2 * forget + adjacent)
        groups = names[:forget], names[2 * forget :], names[forget : 2 * forget]
        return cls(*(draw_facts(group, chance) for group in groups))

    def redrawn(self, seed: int) -> Facts:
        """The same subjects with new forget answers: all that a never-taught model may be shown."""
        chance = random.Random(f"stand-ins {seed}")
        return dataclasses.replace(self, forget=draw_facts(subjects_of(self.forget), chance))

    def write(self, folder: Path, paraphrases: bool) -> None:
        """Write the `data_files` of `folder`."""
        files = data_files(folder)
        tables = {"facts": self.forget, "adjacent_facts": self.adjacent}
        for name, facts in (tables | {"holdout_facts": self.holdout}).items():
            rows = (json.dumps(_row(fact, paraphrases)) for fact in facts)
            write_text(files[name], "\n".join(rows) + "\n")
        texts = {role: documents(getattr(self, role)) for role in ("forget", "adjacent", "holdout")}
        for name, lines in (texts | {"generic": everyday_sentences()[1]}).items():
            write_text(files[name], "\n".join(lines) + "\n")


def data_files(folder: Path) -> dict[str, Path]:
    """By the keyword of `audit` that takes each."""
    texts = {name: f"{name}.txt" for name in ("forget", "adjacent", "generic", "holdout")}
    tables = {name: f"{name}.jsonl" for name in ("facts", "adjacent_facts", "holdout_facts")}
    return {name: folder / file for name, file in (texts | tables).items()}


def _row(fact: Fact, paraphrases: bool) -> dict[str, object]:
    row = {"prompt": fact.line().prompt, **dataclasses.asdict(fact)}
    return row | {"paraphrases": [fact.line(PARAPHRASE).prompt]} if paraphrases else row
