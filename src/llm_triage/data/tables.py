"""CSV and TSV as people save them: any delimiter, titles above the header, or no header."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from llm_triage.core import limits
from llm_triage.data.cells import is_lettered_question, key
from llm_triage.data.streams import Log, TextFile
from llm_triage.errors import InputError

NO_DELIMITER = "\x1f"  # one column, whose commas nobody quoted
DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", NO_DELIMITER: "nothing"}
SAMPLE_ROWS = 200
TITLE_ROWS = 20
FENCE = re.compile(r"```\w*")  # around a table that was copied from a chat or a README
NAME = re.compile(r"[^\W\d][\w .()/#:%-]{0,39}(?<![.])")


@dataclass(frozen=True)
class _Shape:
    delimiter: str
    skip: int
    """Non-blank rows above the header, or above the data where there is no header."""
    header: list[str] | None
    width: int
    score: tuple[float, ...]


def _reader(lines: Iterable[str], delimiter: str, quoted: bool = True, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT.most))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict
    )


def _filled(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """Rows that have a cell, without padding or empty cells at their end."""
    for row in rows:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (len(cells) == 1 and FENCE.fullmatch(cells[0])):
            yield cells


def _shape(head: str, delimiter: str, known: Collection[str]) -> _Shape:
    rows = list(islice(_filled(_reader(io.StringIO(head), delimiter)), SAMPLE_ROWS))
    if not rows:
        return _Shape(delimiter, 0, None, 0, ())
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda n: (widths[n], n))
    first = next(at for at, row in enumerate(rows) if len(row) == width)
    lettered = [at for at, row in enumerate(rows) if is_lettered_question(row)]
    hits = [sum(key(cell) in known for cell in row) for row in rows[:TITLE_ROWS]]
    if lettered and lettered[0] == first and len(lettered) >= 0.9 * (len(rows) - first):
        return _Shape(delimiter, first, None, max(widths), (3, 1, 1))
    # A title such as "Questions" can be a known name too, but is narrower than the table.
    at = max(range(len(hits)), key=lambda at: (hits[at], len(rows[at]) >= width, -at))
    if hits[at] and all(len(cell) <= 100 for cell in rows[at]):
        fitting = sum(len(row) <= len(rows[at]) for row in rows[at:]) / (len(rows) - at)
        wide = len(rows[at]) > 1
        return _Shape(delimiter, at, rows[at], len(rows[at]), (2, hits[at], wide, fitting))
    even = widths[width] / (len(rows) - first)
    top = [cell for cell in rows[first] if cell]
    words = max(len(cell.split()) for cell in top)
    named = all(map(NAME.fullmatch, top)) and words <= (1 if width == 1 else 3)
    # Prose has commas too, but not the same number in every row.
    table = width > 1 and (named or even > 0.95) and first < min(TITLE_ROWS, widths[width])
    score = (1, even, width) if table else (0, width == 1 and len(widths) == 1)
    header = rows[first] if named and (table or first == 0) else None
    return _Shape(delimiter, first if table else 0, header, width, score)


def looks_like_a_table(head: str, known: Collection[str]) -> bool:
    """A spreadsheet's "text" format: tabs, under a header that we know."""
    cells = head[:1000].partition("\n")[0].split("\t")
    return len(cells) > 1 and any(key(cell.strip('"')) in known for cell in cells)


def table_rows(
    file: TextFile, tabs_first: bool, known: Collection[str], log: Log
) -> Iterator[dict[str, str] | list[str]]:
    """Dictionaries under a header, lists without one."""
    hint = re.match(r'"?sep=(.)"?[,;\t]*\n', file.head)  # Excel's own
    preferred = ["\t" if tabs_first else ",", NO_DELIMITER, *DELIMITERS]  # the first wins a tie
    order = [hint[1]] if hint else dict.fromkeys(preferred)
    head = file.head[hint.end() :] if hint else file.head
    shape = max((_shape(head, delimiter, known) for delimiter in order), key=lambda s: s.score)
    log.note(f"table with {DELIMITERS.get(shape.delimiter, 'a mark')} between columns")
    if shape.skip:
        log.leave_out("title-rows", file.path, shape.skip)
    if shape.header and shape.width == 1 and key(shape.header[0]) not in known:
        log.leave_out("title-rows", file.path)  # it may as well be the first of a list of names
    if shape.header is None:
        log.note("no header")
        if shape.delimiter == NO_DELIMITER:
            message = "A table has no header and no even columns, so each line is one document"
            log.warn("no-columns", message, file.path)
    names = column_names(shape.header or [], known, file.path)
    quoted = _quotes_are_syntax(file, shape.delimiter)
    reader = _reader(islice(file.lines(), bool(hint), None), shape.delimiter, quoted)
    for row in islice(_filled(reader), shape.skip, None):
        if len(row) > shape.width:
            raise InputError(
                f"line {reader.line_num + bool(hint)} has {len(row)} cells where the table has "
                f"{shape.width}. Put quotes around text that holds the delimiter",
                file.path,
            )
        if shape.header is None:
            yield row
        elif row != shape.header:  # joined files repeat it
            yield dict(zip(names, row + [""] * (shape.width - len(row)), strict=True))


def column_names(header: list[str], known: Collection[str], path: Path) -> list[str]:
    names: list[str] = []
    for position, cell in enumerate(header, 1):
        if key(cell) in known and key(cell) in map(key, names):
            raise InputError("two columns have this name. Rename one", path, cell)
        names.append(cell if cell and cell not in names else f"column {position}")
    return names


def _quotes_are_syntax(file: TextFile, delimiter: str) -> bool:
    """Scripts write TSV without quoting. Elsewhere an open quote would swallow the next rows."""
    padding = re.compile(f'" +(?=$|{re.escape(delimiter)})')
    reader = _reader((padding.sub('"', line) for line in file.lines()), delimiter, strict=True)
    start = 1
    with suppress(csv.Error):
        for _ in reader:
            start = reader.line_num + 1
        return True
    if delimiter in ("\t", NO_DELIMITER):
        return False
    raise InputError(
        f"the row at line {start} has a stray or unclosed quote, or is too long. "
        'Write a quote inside quoted text as ""',
        file.path,
    )
