"""JSON and JSON lines, told apart by content and read a row at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import IO, Any

from llm_triage.data import streams
from llm_triage.data.columns import key
from llm_triage.data.streams import Log, TextFile
from llm_triage.errors import InputError

BETWEEN = re.compile(r"[\s,\ufeff\x1a\x1e]*")
NOT_DATA = ("#", "//", "```")  # lines between rows: comments, and Markdown's fences
WRAPPERS = ("data", "rows", "records", "items", "documents", "examples")


def looks_like_json_lines(head: str) -> bool:
    lines = [line for line in head.split("\n", 20)[:20] if line.strip()][:2]
    try:
        return bool(lines) and all(isinstance(json.loads(line), dict) for line in lines)
    except (ValueError, RecursionError):
        return False


def json_rows(file: TextFile, known: Collection[str], log: Log) -> Iterator[Any]:
    with file.open() as stream:
        scanner = _Scanner(stream, file)
        if scanner.peek() == "[" and not _lines_of_lists(file.head):
            log.note("JSON")
            yield from scanner.items()
            return
        values = scanner.values()
        first = list(islice(values, 2))
        if len(first) == 1 and isinstance(first[0], dict):
            log.note("JSON")
            yield from _unwrap(first[0], known, file)
        else:
            log.note("JSON lines")
            yield from chain(first, values)


def _lines_of_lists(head: str) -> bool:
    first, _, rest = head.strip().partition("\n")
    try:
        return rest.lstrip().startswith("[") and isinstance(json.loads(first), list)
    except (ValueError, RecursionError):
        return False


def _unwrap(whole: dict[str, Any], known: Collection[str], file: TextFile) -> list[Any]:
    """The rows in a file that is one object."""
    values = list(whole.values())
    named = [value for name, value in whole.items() if key(name) in known and key(name) != "id"]
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        return [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
    if named and all(isinstance(value, dict) for value in values):  # pandas: {column: {row: x}}
        return [{name: whole[name].get(row) for name in whole} for row in values[0]]
    lists = {name: value for name, value in whole.items() if isinstance(value, list) and value}
    if named:
        by_column = len(lists) == len(whole) and len({len(value) for value in values}) == 1
        if by_column and not any(isinstance(value[0], dict) for value in values):
            return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
        if not any(name in WRAPPERS for name in lists):
            return [whole]
    if wrapped := [name for name in lists if name in WRAPPERS] or list(lists):
        if len(wrapped) > 1:
            raise InputError(
                "the file holds several lists. Save the one to read as a file of its own",
                file.path,
                *wrapped[:10],
            )
        return lists[wrapped[0]]
    if values and all(isinstance(value, dict) for value in values):  # {id: row}
        return [{"id": name, **row} for name, row in whole.items()]
    return [whole]


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return depth


class _Scanner:
    """Python's own parser on a moving buffer, since it takes the NaN that Python writes."""

    def __init__(self, stream: IO[str], file: TextFile) -> None:
        self._stream, self._path = stream, file.path
        self._text, self._at, self._lines_before = "", 0, 0
        self._decode = json.JSONDecoder().raw_decode

    def _more(self) -> bool:
        rest = self._text[self._at :]
        if len(rest) > streams.MAX_CHARACTERS:
            raise streams.too_long(self._path)
        room = streams.MAX_CHARACTERS + 1 - len(rest)
        fresh = self._stream.read(min(max(streams.CHUNK, len(rest)), room))
        if fresh:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = rest + fresh, 0
        return bool(fresh)

    def _fault(self, at: int, what: str) -> InputError:
        line = self._lines_before + self._text.count("\n", 0, at) + 1
        return InputError(f"line {line} {what}", self._path)

    def peek(self) -> str:
        """The next character that is not a separator; empty at the end."""
        while True:
            self._at = BETWEEN.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._text.startswith(NOT_DATA, self._at):
                end = self._text.find("\n", self._at)
                if end >= 0 or not self._more():
                    self._at = end if end >= 0 else len(self._text)
            elif self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut and self._more():
                    continue
                what = f"is not valid JSON ({error.msg.removesuffix(' at')}). Mend or remove it"
                raise self._fault(error.pos, what) from error
            except RecursionError:
                raise self._too_deep() from None
            except ValueError as error:
                raise self._fault(self._at, "has too long a number. Put it in quotes") from error
            text, start = self._text, self._at
            brackets = text.count("[", start, end) + text.count("{", start, end)
            if brackets > streams.MAX_NESTING and _depth(value) > streams.MAX_NESTING:
                raise self._too_deep()
            self._at = end
            return value

    def _too_deep(self) -> InputError:
        limit = f"is nested over {streams.MAX_NESTING} levels deep, the limit. Flatten it"
        return self._fault(self._at, limit)

    def values(self) -> Iterator[Any]:
        while self.peek():
            yield self._value()

    def items(self) -> Iterator[Any]:
        """The items of one array, or of several in a row."""
        while self.peek() == "[":
            self._at += 1
            while (following := self.peek()) != "]":
                if not following:
                    raise self._fault(self._at, "ends inside a list. Copy the whole file again")
                yield self._value()
            self._at += 1
        if self.peek():
            raise self._fault(self._at, "comes after the end of the list. Mend or remove it")
