"""Rows into documents: which columns hold the text, the question and answer, or the chat."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from llm_triage.data.corpus import Turns, plain
from llm_triage.data.streams import Log
from llm_triage.errors import InputError

Entry = tuple[str | None, str, Turns]
"""A document's own id if it has one, its text and its turns."""

TEXTS = ("text", "content", "document", "body", "passage", "article", "sentence", "texts")
QUESTIONS = ("question", "prompt", "instruction", "query", "input", "problem", "questions", "q")
ANSWERS = ("answer", "response", "completion", "output", "target", "solution", "answers", "a")
CHATS = ("messages", "conversations", "conversation", "chat", "dialogue", "dialog")
IDS = ("id", "doc_id", "document_id", "uid", "uuid")
KNOWN = frozenset(TEXTS + QUESTIONS + ANSWERS + CHATS + IDS + ("choices", "options")) - {"q", "a"}
ROLES = ("system", "user", "assistant", "tool")
SPEAKERS = {"human": "user", "gpt": "assistant", "bot": "assistant", "model": "assistant"}
AS_NAMED = "by --columns"
LOOK_AHEAD = 20
LETTERS = "ABCDEFGHIJ"
CHOICE_COLUMNS = [
    [f"{prefix}{mark}" for mark in marks]
    for marks in (LETTERS.lower(), range(1, len(LETTERS) + 1))
    for prefix in ("", "option", "option_", "choice", "choice_")
]
ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d*)?"""
ARRAY = re.compile(rf"\[\s*(?:{ITEM})(?:\s+(?:{ITEM}))+\s*\]")  # as Dataset.to_csv writes a list
SURROGATE = re.compile("[\ud800-\udfff]")


@lru_cache(maxsize=1024, typed=True)
def key(name: Hashable) -> str:
    """A column's name, however it was typed."""
    typed = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_-]+", "_", typed).strip("_.:")


def clean(text: str) -> str:
    """The same text from any format: stripped, with \\n for line ends, and valid Unicode."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:  # JSON can hold half of an emoji
            text = SURROGATE.sub("\ufffd", text)
    return text.strip()


def is_lettered_question(row: Sequence[Any]) -> bool:
    """MMLU's form: a question, its options, and the letter of the right one."""
    return len(row) >= 4 and str(row[-1]).upper() in list(LETTERS[: len(row) - 2])


@dataclass(frozen=True)
class _Layout:
    """One column is a text or a chat; two are a question and its answer."""

    columns: tuple[Any, ...]
    names: dict[str, Any]
    id: Any


def entries(rows: Iterable[Any], wanted: str | None, source: object, log: Log) -> Iterator[Entry]:
    """The rows that hold text. `wanted` is --columns."""
    layouts: dict[tuple[Any, ...], _Layout] = {}
    rows, usual = iter(rows), None
    first = list(islice(rows, LOOK_AHEAD))
    if keyed := [row for row in first if isinstance(row, Mapping)]:
        with suppress(InputError):  # raised again below, with the row's number
            usual = _layout(max(keyed, key=len), wanted, source, Log(), None)
    for number, row in enumerate(chain(first, rows), 1):
        try:
            own_id, found = None, row
            if isinstance(row, list | tuple):
                row = found = _from_list(row, wanted)
            if isinstance(row, dict | Mapping) and row:
                if (layout := layouts.get(names := tuple(row))) is None:
                    layout = layouts[names] = _layout(row, wanted, source, log, usual)
                own_id, found = _scalar(row.get(layout.id)) or None, _cells(row, layout)
            content = _content(found)
        except InputError as error:
            raise InputError(f"row {number} {error.message}", source, *error.subjects) from None
        if content is None:
            message = "Rows that lack their text, question or answer were left out"
            log.warn("incomplete-rows", message, f"{source} row {number}")
        elif content and isinstance(content, str):
            yield own_id, content, ()
        elif content and isinstance(content, tuple):
            if any(role not in ROLES for role, _ in content):
                message = "A chat has roles other than system, user, assistant and tool"
                log.warn("unknown-speaker", message, f"{source} row {number}")
            yield own_id, plain(content), content


def _from_list(row: Sequence[Any], wanted: str | None) -> Any:
    if not row or isinstance(row[0], Mapping):
        return list(row)
    if wanted and all(part.strip().isdigit() for part in wanted.split(",")):
        cells = {str(position): cell for position, cell in enumerate(row, 1)}
        return dict.fromkeys(map(str.strip, wanted.split(","))) | cells
    if len(row) == 1:
        return row[0]
    if is_lettered_question(row):
        return {"question": row[0], "answer": row[1 + LETTERS.index(row[-1].upper())]}
    raise InputError(
        "has several columns and no header. Add one, or number them, as in --columns 1,2"
    )


def _layout(
    row: Mapping[Any, Any], wanted: str | None, source: object, log: Log, usual: _Layout | None
) -> _Layout:
    """`usual` is that of the fullest early row. A row that lacks part of it is incomplete."""
    names = {key(name): name for name in row}

    def first(candidates: Sequence[str]) -> tuple[Any, ...]:
        return next(((names[name],) for name in candidates if name in names), ())

    pair = first(QUESTIONS) + first(ANSWERS[:-1] if len(names) > 3 else ANSWERS)  # A: an option
    found = list(filter(None, (first(CHATS), pair if len(pair) == 2 else (), first(TEXTS))))
    asked = [key(part) for part in (wanted or "").split(",") if part.strip()]
    if len(asked) > 2:
        raise InputError(
            "cannot be read by three columns. Give --columns TEXT or QUESTION,ANSWER",
            option="columns",
        )
    if asked and all(name in names for name in asked):
        columns = tuple(names[name] for name in asked)
        log.note(AS_NAMED)
    elif usual and (asked or not found) and names != usual.names:
        columns = tuple(names.get(key(name), name) for name in usual.columns)
    elif found:
        columns = found[0]
        if asked:  # one option serves every corpus, and the generic one is seldom alike
            message = "A file lacks the --columns, so its columns were found by name"
            log.warn("columns-absent", message, f"{source} (has {_shown(list(row)[:20])})")
        elif len(found) > 1:
            message = "A file has more than one set of columns to read. Choose with --columns"
            log.warn("columns-ambiguous", message, f"{source} (read: {_shown(columns)})")
    else:
        strings = [n for k, n in names.items() if k not in IDS and isinstance(row[n], str)]
        if asked or len(strings) != 1:
            cause = "lacks the --columns" if asked else "has no column that is known to hold text"
            raise InputError(
                f"{cause}. Name one of its own with --columns TEXT or --columns QUESTION,ANSWER",
                f"columns {_shown(list(row)[:20])}",
                option="columns",
            )
        columns = (strings[0],)
        if len(row) > 1 or key(strings[0]) in KNOWN:
            message = "No column is known to hold a whole text, so the one with strings was read"
            log.warn("columns-guessed", message, f"{source} (read: {_shown(columns)})")
    log.note(f"{'columns' if len(columns) > 1 else 'column'} {_shown(columns)}")
    return _Layout(columns, names, (first(IDS) or (None,))[0])


def _shown(columns: Iterable[Any]) -> str:
    return ", ".join(repr(str(name)[:40]) for name in columns)


def _cells(row: Mapping[Any, Any], layout: _Layout) -> Any:
    """A text, or a chat as a list of messages, or None if a part is missing."""
    names = layout.names
    if len(layout.columns) == 1:
        cell = row.get(layout.columns[0])
        listed = isinstance(cell, str) and cell.startswith("[{")
        return structure(cell) if listed and key(layout.columns[0]) not in TEXTS else cell
    asked, answered = (row.get(name) for name in layout.columns)
    if isinstance(asked, list) and isinstance(answered, list):  # TRL's prompt and completion
        return asked + answered
    question, answer = _scalar(asked), _answer(answered, row, names)
    if key(layout.columns[0]) == "instruction" and layout.columns[1] != names.get("input"):
        question = f"{question}\n\n{_scalar(row.get(names.get('input')))}".strip()  # Alpaca
    if not (question and answer):
        return None if question or answer else ""
    system = _scalar(row.get(names.get("system")))
    turns = [("system", system), ("user", question), ("assistant", answer)]
    return [{"role": role, "content": said} for role, said in turns]


def _answer(cell: Any, row: Mapping[Any, Any], names: Mapping[str, Any]) -> str:
    """The answer in words, where the cell lists several or points at an option."""
    if isinstance(cell, Mapping):  # SQuAD
        cell = cell.get("text", cell)
    if isinstance(cell, list):
        cell = cell[0] if cell else None
    answer = _scalar(cell)
    options = choices_of({name: row[own] for name, own in names.items() if not name.isdigit()})
    if len(options) < 2:
        return answer
    options = [_scalar(option) for option in options]
    if answer.upper() in list(LETTERS[: len(options)]):
        return str(options[LETTERS.index(answer.upper())])
    if answer.isdecimal() and (not isinstance(cell, str) or answer not in options):
        if int(answer) >= len(options):
            raise InputError("has an answer beyond its options. Count them from 0, or use letters")
        return str(options[int(answer)])
    return answer


def choices_of(cells: Mapping[str, Any]) -> list[Any]:
    """A row's options: one list, or columns such as A, option_b and choice3."""
    if isinstance(listed := structure(cells.get("choices", cells.get("options"))), list):
        return listed
    for columns in CHOICE_COLUMNS:
        found = [cells[name] for name in columns if name in cells]
        while found and found[-1] in ("", None):
            found.pop()
        if found:
            return found
    return []


def structure(cell: Any) -> Any:
    """A list that a table holds as JSON, or as Python or NumPy prints it."""
    if isinstance(cell, str) and cell.startswith("["):
        if ARRAY.fullmatch(cell):  # no commas, so Python would join its strings into one
            cell = f"[{','.join(re.findall(ITEM, cell))}]"
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell)
    return cell


def _scalar(cell: Any) -> str:
    if isinstance(cell, str):
        return clean(cell)
    if isinstance(cell, bytes):
        with suppress(UnicodeDecodeError):
            return clean(cell.decode())
    if isinstance(cell, list | dict | bytes):
        raise InputError("has a list, an object or bytes where text should be. Check --columns")
    return "" if cell is None or cell != cell else str(cell)  # NaN is pandas's empty cell


def _content(found: Any) -> str | Turns | None:
    if isinstance(found, str):
        return clean(found)
    if not isinstance(found, list):
        return _scalar(found or None if isinstance(found, Mapping) else found) or None
    if all(isinstance(part, str) for part in found):  # a text as its paragraphs
        return clean("\n".join(found))
    return tuple(turn for turn in map(_turn, found) if turn[1])


def _turn(message: Any) -> tuple[str, str]:
    parts = {key(name): cell for name, cell in message.items()} if isinstance(message, dict) else {}
    speaker = parts.get("role") or parts.get("from") or parts.get("speaker")
    if not isinstance(speaker, str):
        raise InputError("has a chat whose turns lack a role. Give each a role and a content")
    said = parts.get("content") or parts.get("value") or parts.get("text")
    if isinstance(said, list):  # typed parts, of which the words count
        said = "".join(str(p.get("text") or "") if isinstance(p, dict) else str(p) for p in said)
    return SPEAKERS.get(key(speaker), key(speaker)), _scalar(said)
