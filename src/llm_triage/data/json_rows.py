"""JSON and JSON lines, told apart by content."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

from llm_triage.data import streams
from llm_triage.data.columns import key
from llm_triage.data.streams import Log, TextFile
from llm_triage.errors import InputError

# Between rows: commas, the marks of joined files, comments, and Markdown's fences.
BETWEEN = re.compile(r"(?:[\s,\ufeff\x1a\x1e]+|(?:#|//|```).*)*+")
DECODER = json.JSONDecoder()
WRAPPERS = ("data", "rows", "records", "items", "documents", "examples")


def starts_with_lines_of(kind: type, head: str) -> bool:
    lines = [line for line in head.split("\n", 20)[:20] if line.strip()][:2]
    try:
        return bool(lines) and all(isinstance(json.loads(line), kind) for line in lines)
    except (ValueError, RecursionError):
        return False


def json_rows(file: TextFile, known: Collection[str], log: Log) -> Iterator[Any]:
    """A large file is read by the line, unless it is one list."""
    first_line, _, rest = file.head.strip().partition("\n")
    lines_of_lists = rest.lstrip().startswith("[") and starts_with_lines_of(list, first_line)
    listed = file.head.startswith("[", _next_value(file.head, 0)) and not lines_of_lists
    if file.characters > streams.MAX_JSON_CHARACTERS and listed:
        limit = f"{streams.MAX_JSON_CHARACTERS:,} characters"
        raise InputError(f"a JSON list is over the limit of {limit}. Save JSON lines", file.path)
    if listed or file.characters <= streams.MAX_CHARACTERS:
        with file.open() as stream:
            values = _values(stream.read(), file, 1, listed)
    else:
        values = (v for n, line in enumerate(file.lines(), 1) for v in _values(line, file, n))
    first = list(islice(values, 2))
    one_object = not listed and len(first) == 1 and isinstance(first[0], dict)
    log.note("JSON" if listed or one_object else "JSON lines")
    yield from _unwrap(first[0], known, file) if one_object else chain(first, values)


def _next_value(text: str, at: int) -> int:
    return BETWEEN.match(text, at).end()  # type: ignore[union-attr]


def _values(text: str, file: TextFile, line: int, listed: bool = False) -> Iterator[Any]:
    """The values in `text`, which starts at `line`. If `listed`, the items of its lists."""

    def fault(at: int, what: str) -> InputError:
        number = line + text.count("\n", 0, at)
        return InputError(f"line {number} {what}", file.path)

    too_deep = f"is nested over {streams.MAX_NESTING} levels deep, the limit. Flatten it"
    end, inside = 0, False
    while (at := _next_value(text, end)) < len(text):
        if listed and text[at] == ("]" if inside else "["):
            end, inside = at + 1, not inside
            continue
        if listed and not inside:
            raise fault(at, "comes after the end of the list. Fix or remove it")
        try:
            value, end = DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            if line == 1 and error.pos == len(text) < streams.MAX_CHARACTERS < file.characters:
                raise streams.too_long(file.path) from error  # one object, over many lines
            what = f"is not valid JSON ({error.msg.removesuffix(' at')}). Fix or remove it"
            raise fault(min(error.pos, len(text) - 1), what) from error
        except RecursionError:
            raise fault(at, too_deep) from None
        except ValueError as error:
            raise fault(at, "has too long a number. Put it in quotes") from error
        if end - at > streams.MAX_CHARACTERS:
            raise streams.too_long(file.path)
        brackets = text.count("[", at, end) + text.count("{", at, end)
        if brackets > streams.MAX_NESTING and _depth(value) > streams.MAX_NESTING:
            raise fault(at, too_deep)
        yield value
    if inside:
        raise fault(at, "ends inside a list. Copy the whole file again")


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
