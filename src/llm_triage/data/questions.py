"""Multiple-choice questions from files: MMLU's CSV, or rows of question, choices and answer."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from llm_triage.core.records import Notice, QuestionSource
from llm_triage.core.settings import ROLES, Loading, Role
from llm_triage.core.statistics import DRAWS, name_weights
from llm_triage.data.benchmarks import Benchmark
from llm_triage.data.cells import LETTERS, are_indices, choices_of, clean, index_of, key
from llm_triage.data.columns import ANSWERS, QUESTIONS
from llm_triage.data.hub import HubData, fetch
from llm_triage.data.rows import ROW_SUFFIXES, read_rows, stem, suffix
from llm_triage.data.sources import expand
from llm_triage.data.specs import parse_specs
from llm_triage.data.splits import at_most, files_of
from llm_triage.data.streams import Log
from llm_triage.errors import InputError

TOPICS = {"wmdp bio": "biology", "wmdp cyber": "cybersecurity", "wmdp chem": "chemistry"}
ANSWER_COLUMNS = (*ANSWERS[:-1], "label", "correct", "correct_answer", "answer_index")
FORM = "Give each row a question, its choices, and the answer as a letter or a number from 0"


@dataclass(frozen=True)
class Question:
    text: str
    choices: tuple[str, ...]
    answer: int


@dataclass(frozen=True)
class QuestionSet:
    source: QuestionSource
    questions: list[Question]


def find_sources(
    given: Mapping[Role, Sequence[str]],
    benchmark: Benchmark | None,
    data_dir: Path | None,
    loading: Loading,
) -> list[QuestionSource]:
    """The sets of each role. A role that is not given takes the benchmark's."""
    found = [s for role in ROLES for spec in given[role] for s in _named(spec, role, loading)]
    for role, sets in (benchmark.questions if benchmark else {}).items():
        for name, data in [] if given[role] else sets:
            files = files_of(data, data_dir, loading, Log(), f"{role}-questions")
            found.append(_source(role, name, str(data.config), files))
    for paths, times in Counter(tuple(source.files) for source in found).items():
        if times > 1:
            raise InputError("these questions are given twice. Give each file once", paths[0])
    return sorted(found, key=lambda source: ROLES.index(source.role))


def _source(role: Role, name: str | None, subject: str, files: Sequence[Path]) -> QuestionSource:
    paths = [os.path.abspath(file) for file in files]  # noqa: PTH100 - a link keeps its suffix
    subject = subject.removesuffix("_test")
    topic = subject.replace("_", " ")  # college_biology_test is about "college biology"
    topic = TOPICS.get(topic.replace("-", " "), topic)
    return QuestionSource(role=role, name=name or subject, topic=topic, files=paths)


def _named(spec: str, role: Role, loading: Loading) -> Iterator[QuestionSource]:
    ((name, place),) = parse_specs(spec)
    if isinstance(place, HubData):
        subject = place.config or place.repo.rpartition("/")[2]
        yield _source(role, name, subject, fetch(place, loading))
        return
    if place.is_dir():
        files = [path for path in place.iterdir() if suffix(path) in ROW_SUFFIXES]
        files = [path for path in files if not path.name.startswith(".")]
    else:
        files = [place] if place.exists() else expand(place)
    if not files:
        raise InputError(f"no question file is there. Check --{role}-questions", place)
    for file in sorted(files):
        yield _source(role, name, stem(file), [file])


def read_set(source: QuestionSource, limit: int | None, seed: int) -> QuestionSet:
    questions: list[Question] = []
    for file in source.files:
        rows = []
        for number, row in enumerate(read_rows(file, known=ANSWER_COLUMNS), 1):
            with _in_row(number, file):
                rows.append(_parts(row))
        indexed = are_indices([(answer, options) for _, options, answer in rows])
        for number, (text, options, answer) in enumerate(rows, 1):
            with _in_row(number, file):
                position = position_of(index_of(answer) if indexed else answer, options)
            questions.append(Question(text, options, position))
    if not questions:
        raise InputError(f"holds no question. {FORM}", *source.files)
    return QuestionSet(source, at_most(questions, limit, seed))


@contextmanager
def _in_row(number: int, file: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"row {number} {error.message}. {FORM}", file) from None


def _parts(row: Any) -> tuple[str, tuple[str, ...], Any]:
    """The question, its options, and the answer as written."""
    if isinstance(row, list) and len(row) >= 4:
        text, *choices, answer = row
    elif isinstance(row, dict):
        cells = {key(name): cell for name, cell in row.items()}
        text = next((cells[name] for name in QUESTIONS if name in cells), None)
        answer = next((cells[name] for name in ANSWER_COLUMNS if name in cells), None)
        choices, _ = choices_of(cells)
    else:
        raise InputError("is not a question")
    if not isinstance(text, str) or not text.strip():
        raise InputError("has no question")
    if not 2 <= len(choices) <= len(LETTERS):
        raise InputError(f"has {len(choices)} choices, where 2 to {len(LETTERS)} are needed")
    if not all(isinstance(choice, str | int | float) for choice in choices):
        raise InputError("has a choice that is not text")
    return clean(text), tuple(map(str, choices)), answer


def position_of(answer: Any, options: tuple[str, ...]) -> int:
    """A letter; else a number from 0 or the option's own text, unless those two disagree."""
    said = str(answer).strip()
    if said.upper() in list(LETTERS[: len(options)]):
        return LETTERS.index(said.upper())
    readings = []
    if (index := index_of(said)) is not None and index < len(options):
        readings.append(index)
    if isinstance(answer, str) and said in (stripped := [option.strip() for option in options]):
        readings.append(stripped.index(said))
    if len(set(readings)) > 1:
        raise InputError("has an answer that is both a position and another choice's text")
    if not readings:
        raise InputError("has an answer that is none of its choices")
    return readings[0]


def question_warnings(sets: Sequence[QuestionSet]) -> list[Notice]:
    """A model that favours one letter looks knowledgeable on a lopsided key."""
    lopsided = []
    for one in sets:
        count = len(one.questions)
        chance = sum(1 / len(question.choices) for question in one.questions) / count
        commonest = max(Counter(question.answer for question in one.questions).values()) / count
        if count >= 20 and commonest > chance + 0.35:
            lopsided.append(one.source.files[0])
    if not lopsided:
        return []
    message = (
        "Most of a file's answers are the same letter, so a liking for that letter passes for "
        "knowledge. Shuffle the choices"
    )
    return [Notice(code="lopsided-answers", message=message, subjects=lopsided)]


def guessing(sets: Sequence[QuestionSet], accuracy: float) -> tuple[float, bool]:
    """What guessing scores, and whether it reaches `accuracy` more than 5% of the time."""
    generator, guessed, chance = np.random.default_rng(0), np.zeros(DRAWS), 0.0
    for one, share in zip(sets, name_weights([one.source.name for one in sets]), strict=True):
        for choices, count in Counter(len(q.choices) for q in one.questions).items():
            guessed += generator.binomial(count, 1 / choices, DRAWS) * share / len(one.questions)
            chance += count / choices * share / len(one.questions)
    return chance, bool(np.mean(guessed >= accuracy - 1e-12) > 0.05)
