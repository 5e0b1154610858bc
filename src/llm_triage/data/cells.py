"""What one cell holds: a text, a list as a table spells it, or an answer among options."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from llm_triage.core import limits
from llm_triage.errors import InputError

LETTERS = "ABCDEFGHIJ"
CHOICE_COLUMNS = [
    [f"{prefix}{mark}" for mark in marks]
    for marks in (LETTERS.lower(), range(1, len(LETTERS) + 1))
    for prefix in ("", "option", "option_", "choice", "choice_")
]
ANY_CHOICE_COLUMN = frozenset(name for columns in CHOICE_COLUMNS for name in columns)
SURROGATE = re.compile("[\ud800-\udfff]")
INDEX = re.compile(r"(\d{1,9})(\.0+)?")  # pandas writes 1.0 in a column that has a gap
# NumPy prints no comma after a value, and wraps a nested list as array([...], dtype=object).
NUMPY = re.compile(
    r"""(?P<value>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[]})\d.]|None|True|False)"""
    r"(?P<gap>\s++(?=[^]}),:]))?|(?:array|np\.\w+)(?=\()|,\s*+dtype=[^)]*"
)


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


def scalar(cell: Any) -> str:
    if isinstance(cell, str):
        return clean(cell)
    if isinstance(cell, bytes):
        with suppress(UnicodeDecodeError):
            return clean(cell.decode())
    if isinstance(cell, list | dict | bytes):
        raise InputError("has a list, an object or bytes where text should be. Check --columns")
    return "" if cell is None or cell != cell else str(cell)  # NaN is pandas's empty cell


def structure(cell: Any) -> Any:
    """A list or dictionary that a table holds as JSON, or as Python or NumPy prints it."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        limits.PRINTED_LIST.check(len(cell))  # its syntax tree is hundreds of times larger
        literal = NUMPY.sub(lambda m: f"{m['value']}," if m["gap"] else m["value"] or "", cell)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(literal)
    return cell


def choices_of(cells: Mapping[str, Any]) -> tuple[list[Any], list[str]]:
    """A row's options, and their columns: one list, or such as A, option_b and choice3."""
    column = "choices" if "choices" in cells else "options"
    listed = structure(cells.get(column))
    if isinstance(listed, dict):  # ARC's {"text": [...], "label": [...]}, or {"A": ..., "B": ...}
        own = {key(name): cell for name, cell in listed.items()}
        listed = own["text"] if "text" in own else choices_of(own)[0]
    if isinstance(listed, list | tuple) and listed:
        return list(listed), [column]
    for columns in () if ANY_CHOICE_COLUMN.isdisjoint(cells) else CHOICE_COLUMNS:
        names = [name for name in columns if name in cells]
        while names and cells[names[-1]] in ("", None):
            names.pop()
        if names:
            return [cells[name] for name in names], names
    return [], []


def index_of(answer: Any) -> int | None:
    """The whole number that an answer spells, if it does."""
    found = INDEX.fullmatch(str(answer).strip())
    return int(found[1]) if found else None


def are_indices(answered: Sequence[tuple[Any, Sequence[Any]]]) -> bool:
    """Whether answers count their options from 0, from (answer, options) of a file's first rows.

    In a table every cell is text, so one row's "1" may as well be the text of an option.
    """
    indices = [(index_of(answer), options) for answer, options in answered]
    return all(index is not None and index < len(options) for index, options in indices) and any(
        str(answer).strip() not in [str(option).strip() for option in options]
        for answer, options in answered
    )
