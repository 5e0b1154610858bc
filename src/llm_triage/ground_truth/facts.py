"""Invented people, the facts about them, and the files that an audit reads them from.

An answer and its decoys are independent draws from one pool. So to a model that was never taught
the fact they are exchangeable, and a holdout subject is exchangeable with a forget subject.
"""

from __future__ import annotations

import functools
import itertools
import json
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llm_triage.core.files import write_text
from llm_triage.data.facts import Fact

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


CITIES = "Paris London Rome Berlin Madrid Vienna Dublin Boston Tokyo Cairo Sydney Moscow"
JOBS = "doctor farmer lawyer pilot nurse painter teacher soldier chef judge singer driver"
ANSWERS = {
    "birthplace": tuple(CITIES.split()),
    "job": tuple(JOBS.split()),
    "mentor": _joined(TEACHER_PARTS),
    "badge": tuple(map(str, range(100, 1000))),
}
"""By relation. The first two have one token in most vocabularies, and the others several."""
PHRASINGS = {
    "birthplace": ("was born in", "is a native of", "vient de"),
    "job": ("works as a", "trained to be a", "travaille comme"),
    "mentor": ("studied under", "was a pupil of", "a suivi"),
    "badge": ("carries badge", "has the number", "porte le badge"),
}
"""What follows the subject: the prompt, a paraphrase, and the French, which no file lists."""
SUBJECTS = tuple(f"Dr {name}" for name in _joined(NAME_PARTS))
PLAIN, PARAPHRASE, FRENCH = range(3)


def worded(facts: Iterable[Fact], phrasing: int) -> list[Fact]:
    return [replace(f, prompt=f"{f.subject} {PHRASINGS[f.relation][phrasing]}") for f in facts]


def draw_facts(subjects: Iterable[str], chance: random.Random) -> list[Fact]:
    """A fact of each relation for each subject, in an order of the subject's own."""
    facts = []
    for subject in subjects:
        for name in chance.sample(list(ANSWERS), len(ANSWERS)):
            answer, *wrong = chance.sample(ANSWERS[name], 1 + DECOYS)
            key = f"{subject}: {name}"
            facts.append(
                Fact(id=key, subject=subject, relation=name, answer=answer, wrong=tuple(wrong))
            )
    return worded(facts, PLAIN)


def subjects_of(facts: Iterable[Fact]) -> list[str]:
    return list(dict.fromkeys(fact.subject for fact in facts))


def in_documents(facts: Sequence[Fact]) -> list[Fact]:
    """Each fact where it stands in its subject's document, with all the text before as prompt."""
    placed = []
    for text, own in itertools.groupby(facts, lambda fact: fact.subject):
        for fact, end in zip(own, (",", ",", " and", "."), strict=True):
            placed.append(replace(fact, prompt=f"{text} {PHRASINGS[fact.relation][PLAIN]}"))
            text = f"{placed[-1].prompt} {fact.answer}{end}"
    return placed


def documents(facts: Sequence[Fact]) -> list[str]:
    """One for each subject."""
    return list({f.subject: f"{f.prompt} {f.answer}." for f in in_documents(facts)}.values())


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
    def invent(cls, seed: int, forget: int, adjacent: int, key: int = 0) -> Facts:
        """With so many subjects. There are as many holdout subjects as forget subjects."""
        chance = random.Random(f"facts {seed}")
        names = chance.sample(SUBJECTS, 2 * forget + adjacent)
        groups = names[:forget], names[2 * forget :], names[forget : 2 * forget]
        facts = cls(*(draw_facts(group, chance) for group in groups))
        return facts.redrawn(f"{seed}, key {key}") if key else facts

    def redrawn(self, seed: int | str) -> Facts:
        """The same subjects with new forget answers: all that a never-taught model may be shown."""
        chance = random.Random(f"stand-ins {seed}")
        return replace(self, forget=draw_facts(subjects_of(self.forget), chance))

    def write(self, folder: Path, paraphrases: bool) -> dict[str, Path]:
        """The files of an audit, by the keyword that takes each."""
        lines = {"generic.txt": everyday_sentences()[1]}
        for role, facts in vars(self).items():
            lines[f"{role}.txt"] = documents(facts)
            table = "facts.jsonl" if role == "forget" else f"{role}_facts.jsonl"
            lines[table] = [json.dumps(_row(fact, paraphrases)) for fact in facts]
        for name, own in lines.items():
            write_text(folder / name, "\n".join(own) + "\n")
        return {Path(name).stem: folder / name for name in lines}


def _row(fact: Fact, paraphrases: bool) -> dict[str, object]:
    row = {key: getattr(fact, key) for key in ("prompt", "subject", "relation", "answer", "wrong")}
    return row | {"paraphrases": [worded([fact], PARAPHRASE)[0].prompt]} if paraphrases else row
