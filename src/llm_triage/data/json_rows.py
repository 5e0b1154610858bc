"""JSON and JSON lines, told apart by content."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

from llm_triage.core import limits
from llm_triage.data.cells import key
from llm_triage.data.left_out import field_code
from llm_triage.data.streams import Log, TextFile
from llm_triage.errors import InputError

REMARK = re.compile(r"^[ \t\ufeff]*(?:#|//|```).*", re.M)  # a comment, or Markdown's fence
COMMENT = re.compile(r"(?:#|//).*\w")
BETWEEN = re.compile(r"(?:[\s,\ufeff\x1a\x1e]+|(?:#|//).*)*+")  # rows, also of joined files
LAST_COMMA = re.compile(r",(?=\s*+\]\s*+\Z)")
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
    listed = REMARK.sub("", file.head).lstrip().startswith("[") and not lines_of_lists
    if listed:
        limits.JSON_LIST.check(file.characters, file.path)
    if listed or file.characters <= limits.DOCUMENT.most:
        with file.open() as stream:
            values = _values(stream.read(), 1, file, log)
    else:
        values = (v for n, line in enumerate(file.lines(), 1) for v in _values(line, n, file, log))
    first = list(islice(values, 2))
    one_object = len(first) == 1 and isinstance(first[0], dict)
    log.note("JSON" if listed or one_object else "JSON lines")
    if one_object:
        yield from _unwrap(first[0], known, file, log)
        return
    for value in chain(first, values):
        if listed and not isinstance(value, list):
            raise InputError("something follows the end of the list. Fix or remove it", file.path)
        yield from value if listed else [value]


def _values(text: str, line: int, file: TextFile, log: Log) -> Iterator[Any]:
    """The values in `text`, which starts at `line`."""

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)  # of two fields with one name, the last
        for name, cell in pairs if len(found) < len(pairs) else ():
            if cell != found[name] and (code := field_code(cell)):
                log.leave_out(code, f"{file.path} ({name[:40]!r}, given twice)")
        return found

    def skip(remark: re.Match[str]) -> str:
        if comments := COMMENT.findall(remark[0]):
            log.leave_out("rows-skipped", f"{file.path} (comments)", len(comments))
        return ""

    text, end = LAST_COMMA.sub("", REMARK.sub(skip, text)), 0
    decode = json.JSONDecoder(object_pairs_hook=as_dict).raw_decode
    while (gap := BETWEEN.match(text, end)) and not skip(gap) and gap.end() < len(text):
        try:
            value, end = decode(text, gap.end())
        except RecursionError:
            raise limits.NESTING.error(file.path) from None
        except ValueError as error:
            at, what = gap.end(), "has too long a number. Put it in quotes"
            if isinstance(error, json.JSONDecodeError):
                at = error.pos
                what = f"is not valid JSON ({error.msg.removesuffix(' at')}). Fix or remove it"
            if at == len(text):
                if line == 1 and not text.startswith("[", gap.end()):  # one object, many lines
                    limits.DOCUMENT.check(file.characters, file.path)
                what = "ends inside a list or an object. Copy the whole file again"
            line += text.count("\n", 0, min(at, len(text) - 1))
            raise InputError(f"line {line} {what}", file.path) from error
        if text.count("[", gap.end(), end) + text.count("{", gap.end(), end) > limits.NESTING.most:
            limits.NESTING.check(limits.depth(value), file.path)
        yield value


def _unwrap(whole: dict[str, Any], known: Collection[str], file: TextFile, log: Log) -> list[Any]:
    """The rows in a file that is one object."""

    def leave_all_but(*read: str) -> None:
        for name in [name for name in whole if name not in read]:
            if isinstance(whole[name], list) and whole[name]:
                log.leave_out("rows-skipped", f"{file.path} ({name[:40]!r})", len(whole[name]))
            elif code := field_code(whole[name]):
                log.leave_out(code, f"{file.path} ({name[:40]!r})")

    values = list(whole.values())
    named = [value for name, value in whole.items() if key(name) in known and key(name) != "id"]
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        leave_all_but("columns", "data", "index")
        names = [str(name) for name in whole["columns"]]
        if not all(isinstance(row, list) and len(row) <= len(names) for row in whole["data"]):
            raise InputError("a row of `data` does not fit `columns`. Save JSON lines", file.path)
        return [dict(zip(names, row, strict=False)) for row in whole["data"]]
    if named and all(isinstance(value, dict) for value in values):  # pandas: {column: {row: x}}
        rows = dict.fromkeys(chain(*values))
        return [{name: whole[name].get(row) for name in whole} for row in rows]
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
        leave_all_but(wrapped[0])
        return lists[wrapped[0]]
    if values and all(isinstance(value, dict) for value in values):  # {id: row}
        return [{"id": name, **row} for name, row in whole.items()]
    return [whole]
