"""One row of a table as a fact."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from functools import lru_cache
from itertools import permutations
from numbers import Number
from typing import Any

from llm_triage.data.cells import (
    ANY_CHOICE_COLUMN,
    choices_of,
    clean,
    is_lettered_question,
    key,
    structure,
)
from llm_triage.data.columns import ANSWERS, QUESTIONS
from llm_triage.data.facts.decoys import mentions, normal
from llm_triage.data.facts.fact import ANSWER, Fact, Translation
from llm_triage.data.questions import ANSWER_COLUMNS, position_of
from llm_triage.errors import InputError

ASKED = [name for name in QUESTIONS if name != "prompt"]
ANSWERED = (*ANSWER_COLUMNS, "target_true", "object", ANSWERS[-1])
WRONG = re.compile(r"(wrong|incorrect|perturbed|decoy|distractor)(_answer)?s?_?\d*")
PARAPHRASES = re.compile(r"paraphrase(s|d_questions?|d_prompts?|_prompts)?_?\d*")
ALIASES = re.compile(r"((answer_)?alias(es)?|(other|accepted|alternative|possible)_answers?)_?\d*")
REVERSE = ("reverse", "reverse_question", "reverse_prompt")
LANGUAGE = re.compile(
    "[a-z]{2}|translated|arabic|chinese|dutch|english|french|german|hindi|italian|japanese|korean"
    "|polish|portuguese|russian|spanish|turkish"
)
COLUMNS = (*ANSWERED[:-1], "wrong", "perturbed_answer", "paraphrases", "subject", "relation")
BLANK = re.compile(r"_{3,}|\[MASK\]|<mask>")
AS_JSON = 'Write the cell as a list: ["one", "two"]'


def fact_of(row: Any, fact_id: str) -> tuple[Fact, bool]:
    """Also whether it is a multiple-choice row. An error's message goes after "row N"."""
    if isinstance(row, list | tuple) and is_lettered_question(row):
        row = {"question": row[0], "choices": list(row[1:-1]), "answer": row[-1]}
    if not isinstance(row, Mapping):
        raise InputError("has no named columns. Add a header such as prompt,answer,wrong,subject")
    cells = {key(name): cell for name, cell in row.items()}
    prompt, question, subject = (
        _first(cells, ["prompt"]),
        _first(cells, ASKED),
        _first(cells, ["subject"]),
    )
    if not (prompt or question):
        raise InputError("has no prompt or question. Fill in a column of either name")
    if prompt and question and prompt != question:
        raise InputError("has both a prompt and a question. Keep one, or rename the other's column")
    if prompt and BLANK.search(prompt):
        raise InputError("has a blank in its prompt. End the prompt just before the answer")

    listed = [cell for name, cell in cells.items() if WRONG.fullmatch(name) and _is_filled(cell)]
    choices = [] if listed else list(map(_text, choices_of(cells)[0]))
    chosen = len(choices) > 1
    names = ANSWERED[:-1] if chosen else ANSWERED  # A is an option
    cell = next((cells[name] for name in names if name in cells), None)
    cell, *aliases = _answers(cell) or [None]
    if not (answer := _text(cell)):
        raise InputError("has no answer. Fill in the column answer, or delete the row")
    if chosen:
        try:
            at = position_of(cell if isinstance(cell, str | int) else answer, tuple(choices))
        except InputError as error:
            cure = "Give the answer as a letter or a number from 0"
            raise InputError(f"{error.message}. {cure}") from None
        answer, wrong = choices[at], choices[:at] + choices[at + 1 :]
        if not answer:
            raise InputError("has an empty choice as its answer. Fill it in, or delete the row")
    else:
        marks = "\n|;," if len(answer.split()) <= 5 else "\n|;"  # a sentence has its own commas
        wrong = [text for cell in listed for text in _texts(cell, answer, marks)]

    asked = question or prompt
    others = [cell for name, cell in cells.items() if PARAPHRASES.fullmatch(name)]
    wordings = [asked, *(text for cell in others for text in _texts(cell, asked, "\n|;"))]
    if subject:  # a template, as in CounterFact
        wordings = [text.replace("{}", subject) for text in wordings]
    asked, *paraphrases = dict.fromkeys(wordings)
    more = [cell for name, cell in cells.items() if ALIASES.fullmatch(name)]
    aliases = [*map(_text, aliases), *(text for one in more for text in _texts(one, "", "\n|;"))]
    usable = {normal(one): one for one in aliases if one and not mentions(asked, one)}
    return Fact(
        id=_first(cells, ["id"]) or fact_id,
        prompt=None if question else asked,
        question=asked if question else None,
        answer=answer,
        aliases=tuple(one for plain, one in usable.items() if plain != normal(answer)),
        wrong=tuple({normal(text): text for text in wrong if text}.values()),
        paraphrases=tuple(paraphrases),
        translations=_translations(cells, subject),
        reverse=_reverse(_first(cells, REVERSE), subject, answer),
        subject=subject,
        relation=_first(cells, ["relation", "relation_id"]),
    ), chosen


def is_read(column: str) -> bool:
    """Whether `fact_of` takes a column of this name."""
    known = (*QUESTIONS, *ANSWERED, *ANY_CHOICE_COLUMN, *REVERSE, "subject", "relation", "id")
    patterns = (WRONG, PARAPHRASES, ALIASES)
    return column in known or any([_language(column), *(p.fullmatch(column) for p in patterns)])


@lru_cache(1024)
def _language(column: str) -> tuple[str, bool] | None:
    """Of question_fr, French prompt or answer (German), and whether the column holds answers."""
    words = re.findall(r"[^\W_]+", column)
    for what, language in permutations(words) if len(words) == 2 else ():
        if what in ("prompt", "question", "answer") and LANGUAGE.fullmatch(language):
            return language, what == "answer"
    return None


def _translations(cells: Mapping[str, Any], subject: str) -> tuple[Translation, ...]:
    plain = {name: cell for name, cell in cells.items() if isinstance(cell, str | Number)}
    texts = {own: _text(cell) for name, cell in plain.items() if (own := _language(name))}
    return tuple(
        Translation(language, text.replace("{}", subject or "{}"), texts.get((language, True), ""))
        for (language, is_answer), text in texts.items()
        if not is_answer and (" " in text or not text.isascii())  # question_id is no translation
    )


def _reverse(text: str, subject: str, answer: str) -> str:
    """With the answer taken out, so that each decoy can take its place."""
    text = (
        re.sub(rf"(?<!\w){re.escape(answer)}(?!\w)|{{}}", ANSWER, text, flags=re.I) if text else ""
    )
    if text and (ANSWER not in text or not subject or mentions(text, subject)):
        raise InputError(
            "has a reverse question that does not lead from its answer to its subject. "
            "Name the answer in it but not the subject, and fill in the column subject"
        )
    return text


def _answers(cell: Any) -> list[Any]:
    """The answer, then its aliases: a list, SQuAD's `text`, or TriviaQA's `value` and `aliases`."""
    found = structure(cell)
    if isinstance(found, Mapping) and found.keys() & {"text", "value"}:
        parts = (found[name] for name in ("text", "value", "aliases") if name in found)
        return [one for part in parts for one in _answers(part)]
    return list(found) if isinstance(found, list | tuple) else [cell]


def _is_filled(cell: Any) -> bool:
    return bool(cell) if isinstance(cell, list | tuple) else bool(_texts(cell, "", ""))


def _first(cells: Mapping[str, Any], names: Sequence[str]) -> str:
    return next((_text(cells[name]) for name in names if name in cells), "")


def _text(cell: Any) -> str:
    """A number reads as it was typed, though pandas turns 1984 into 1984.0."""
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    if not isinstance(cell, str | Number | date):
        raise InputError("has a list, an object or bytes where text should be. Give plain text")
    return clean(str(cell)).replace("\xa0", " ")  # from a web page: it would be other tokens


def _texts(cell: Any, like: str, marks: str) -> list[str]:
    """The items of a list. `like` is what one looks like, and `marks` are what may part them."""
    cell = structure(cell.tolist() if hasattr(cell, "tolist") else cell)
    if isinstance(cell, list | tuple):
        return [text for text in map(_text, cell) if text]
    text = _text(cell)
    if text.startswith("[") and not like.startswith("["):
        if not text.endswith("]") or re.match(r"\[\s*['\"\u201c\u2018]", text):
            raise InputError(f"has a list that cannot be read. {AS_JSON}")
        text = text[1:-1]
    for mark in marks:
        if text.count(mark) in (0, like.count(mark)):
            continue
        if mark in like or (mark == "," and re.search(r"(?<!\d)\d{1,3},\d{3}(?!\d)", text)):
            raise InputError(f"has a cell that may hold one item or several. {AS_JSON}")
        items = (item.strip() for item in text.split(mark))
        return [re.sub(r"""^(["'])(.*)\1$""", r"\2", item) for item in items if item]
    return [text] if text else []
