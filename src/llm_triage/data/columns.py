"""Rows into documents: which columns hold the text, the question and answer, or the chat."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from llm_triage.data.cells import (
    LETTERS,
    are_indices,
    choices_of,
    clean,
    index_of,
    is_lettered_question,
    key,
    scalar,
    structure,
)
from llm_triage.data.corpus import Turns, plain
from llm_triage.data.left_out import field_code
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
WORDS = ("fields-unread", "labels-unread")


@dataclass(frozen=True)
class _Layout:
    """One column is a text or a chat; two are a question and its answer."""

    columns: tuple[Any, ...]
    names: dict[str, Any]
    id: Any
    chosen: bool
    """By --columns, so the user knows that the others are not read."""


def entries(rows: Iterable[Any], wanted: str | None, source: object, log: Log) -> Iterator[Entry]:
    """The rows that hold text. `wanted` is --columns."""
    layouts: dict[tuple[Any, ...], _Layout] = {}
    rows, usual, indexed = iter(rows), None, False
    first = list(islice(rows, LOOK_AHEAD))
    if keyed := [row for row in first if isinstance(row, Mapping)]:
        with suppress(InputError):  # raised again below, with the row's number
            usual = _layout(max(keyed, key=len), wanted, source, Log(), None)
            answered = [(row.get(usual.columns[-1]), _options(row)[0]) for row in keyed]
            indexed = are_indices([pair for pair in answered if pair[0] not in ("", None)])
    for number, row in enumerate(chain(first, rows), 1):
        reader, layout, own_id = _RowReader(indexed), None, None
        try:
            found = row = _from_list(row, wanted) if isinstance(row, list | tuple) else row
            if isinstance(row, dict | Mapping) and row:
                if (layout := layouts.get(names := tuple(row))) is None:
                    layout = layouts[names] = _layout(row, wanted, source, log, usual)
                own_id, found = scalar(row.get(layout.id)) or None, reader.cells(row, layout)
            content = reader.content(found)
        except InputError as error:
            message = f"row {number} {error.message}"
            raise InputError(message, source, *error.subjects, option=error.option) from None
        if not content:
            if content is None or own_id or field_code(reader.unread) in WORDS:
                log.leave_out("incomplete-rows", f"{source} row {number}")
            continue
        for name, cell in reader.unread.items():
            if log.known_columns or (layout and layout.chosen and name in row):
                log.note(f"{_shown([name])} not read")
            elif code := field_code(cell):
                log.leave_out(code, f"{source} ({_shown([name])})")
        if reader.ambiguous:
            message = "An answer is both an index and another option's text, and was read as text"
            log.warn("answer-ambiguous", message, f"{source} row {number}")
        if isinstance(content, str):
            yield own_id, content, ()
            continue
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
    return _Layout(
        columns, names, (first(IDS) or (None,))[0], bool(asked) and list(map(key, columns)) == asked
    )


def _shown(columns: Iterable[Any]) -> str:
    return ", ".join(repr(str(name)[:40]) for name in columns)


def _options(row: Mapping[Any, Any]) -> tuple[list[Any], list[str]]:
    """Columns 1, 2 and 3 are those of a table with no header, and no options."""
    return choices_of({key(name): cell for name, cell in row.items() if not key(name).isdigit()})


@dataclass
class _RowReader:
    """Reads one row. Whatever it does not take stays in `unread`."""

    indexed: bool
    """The file's answers count their options from 0."""
    unread: dict[Any, Any] = field(default_factory=dict)
    ambiguous: bool = False

    def _take(self, name: Any) -> Any:
        return self.unread.pop(name, None)

    def cells(self, row: Mapping[Any, Any], layout: _Layout) -> Any:
        """A text, or a chat as a list of messages, or None if a part is missing."""
        names, kind = layout.names, key(layout.columns[0])
        self.unread = {name: cell for name, cell in row.items() if name != layout.id}
        for name in layout.columns:
            self._take(name)
        cells = [row.get(name) for name in layout.columns]
        if len(cells) == 1:
            return cells[0] if kind in TEXTS else _messages(cells[0])
        asked, answered = map(_messages, cells)
        if isinstance(asked, list) and isinstance(answered, list):  # TRL's prompt and completion
            return asked + answered
        question, answer = scalar(cells[0]), self._answer(row, layout)
        if kind == "instruction":  # Alpaca
            question = f"{question}\n\n{scalar(self._take(names.get('input')))}".strip()
        if question and not layout.chosen and isinstance(row.get(names.get("context")), str):
            question = f"{question}\n\n{scalar(self._take(names['context']))}".strip()  # Dolly
        if not (question and answer):
            return None if question or answer else ""
        system = scalar(self._take(names.get("system")))
        turns = [("system", system), ("user", question), ("assistant", answer)]
        return [{"role": role, "content": said} for role, said in turns]

    def _answer(self, row: Mapping[Any, Any], layout: _Layout) -> str:
        """The answer in words, where the cell lists several or points at an option."""
        column = layout.columns[1]
        cell = structure(row.get(column)) if key(column) == "answers" else row.get(column)
        if isinstance(cell, Mapping):  # SQuAD
            cell = cell.get("text", cell)
        if isinstance(cell, list):
            cell, *others = cell or [None]
            if others := [other for other in others if other != cell]:
                self.unread[f"{column}, after the first"] = others
        answer = scalar(cell)
        options, columns = _options(row)
        if len(options) < 2:
            return answer
        for name in columns:
            self._take(layout.names[name])
        options = [scalar(option) for option in options]
        if answer.upper() in list(LETTERS[: len(options)]):
            return str(options[LETTERS.index(answer.upper())])
        if (index := index_of(answer)) is None:
            return answer
        if isinstance(cell, str) and answer in options and not self.indexed:
            self.ambiguous = index < len(options) and options[index] != answer
            return answer
        if index < len(options):
            return str(options[index])
        if answer.isdecimal() and not (isinstance(cell, str) and answer in options):
            raise InputError("has an answer beyond its options. Count them from 0, or use letters")
        return answer

    def content(self, found: Any) -> str | Turns | None:
        if isinstance(found, str):
            return clean(found)
        if not isinstance(found, list):
            return scalar(found or None if isinstance(found, Mapping) else found) or None
        if all(isinstance(part, str) for part in found):  # a text as its paragraphs
            return clean("\n".join(found))
        return tuple(turn for turn in map(self._turn, found) if turn[1])

    def _turn(self, message: Any) -> tuple[str, str]:
        parts = {key(n): cell for n, cell in message.items()} if isinstance(message, dict) else {}

        def first(*names: str) -> Any:
            return next((parts.pop(name) for name in names if parts.get(name)), None)

        speaker, said = first("role", "from", "speaker"), first("content", "value", "text")
        if not isinstance(speaker, str):
            raise InputError("has a chat whose turns lack a role. Give each a role and a content")
        rest = list(parts.items())
        if isinstance(said, list):  # typed parts, of which the words count
            typed = [part if isinstance(part, dict) else {"text": str(part)} for part in said]
            rest += [pair for p in typed for pair in p.items() if pair[0] not in ("text", "type")]
            said = "".join(str(part.get("text") or "") for part in typed)
        for name, cell in rest:
            if cell:
                self.unread.setdefault(f"{name} of a turn", []).append(cell)
        return SPEAKERS.get(key(speaker), key(speaker)), scalar(said)


def _messages(cell: Any) -> Any:
    """A chat that a table holds in one cell."""
    return structure(cell) if isinstance(cell, str) and cell.startswith("[{") else cell
