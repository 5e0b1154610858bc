"""Excel workbooks: every sheet, hidden or not, with its name and comments."""

from __future__ import annotations

import io
import re
import struct
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path

import openpyxl
import xlrd
from olefile import OleFileIO
from openpyxl.utils.escape import unescape

from llm_triage.data.office import number_formats, word
from llm_triage.data.office.formats import is_zip
from llm_triage.data.office.parts import Aside, Part, Unread, visible

Sheets = dict[str, list[list[str]]]
UNNAMED = re.compile(r"Sheet\d*")
# The records of an .xls that xlrd passes over.
HEADERS, TEXT_BOX, DRAWINGS, PICTURE = (0x14, 0x15), 0x1B6, 0xEB, b"\x07\xf0"
USUAL_STREAMS = re.compile(r"Workbook|Book|[\x01\x05].*")
PROPERTIES = ("title", "subject", "author", "keywords", "comments", "last_saved_by")


def read(path: Path) -> Iterator[Part]:
    sheets, others = _contents(path)
    for name, rows in sheets.items():
        yield "" if UNNAMED.fullmatch(name) else name
        yield "\n".join("\t".join(row).rstrip("\t") for row in rows)
    yield from others


def contents(path: Path) -> tuple[Sheets, list[Part]]:
    """The rows with a cell, of each sheet that has any, and what else the workbook shows."""
    sheets, others = _contents(path)
    shown: list[Part] = [
        p for p in others if not isinstance(p, Aside) and (not isinstance(p, str) or p.strip())
    ]
    return {name: rows for name, rows in sheets.items() if rows}, shown


def _contents(path: Path) -> tuple[Sheets, list[Part]]:
    others: list[Part] = []
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        sheets = _xlsx(path, others) if is_zip(path) else _xls(path, others)
    return {name: [row for row in rows if any(row)] for name, rows in sheets.items()}, others


def _xlsx(path: Path, others: list[Part]) -> Sheets:
    others += word.read(path)
    sheets = Sheets()
    with path.open("rb") as one, path.open("rb") as other:  # by a path, it goes by the suffix
        values = openpyxl.load_workbook(one, read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(other, read_only=True)
        for sheet, typed in zip(values.worksheets, formulas.worksheets, strict=True):
            sheet.reset_dimensions()  # some programs record them wrongly
            typed.reset_dimensions()
            rows = sheets[sheet.title] = []
            for row, as_typed in zip(sheet.iter_rows(), typed.iter_rows(), strict=True):
                rows.append([_spelt(c.value, c.number_format or "", others) for c in row])
                pairs = zip(row, as_typed, strict=True)
                if any(a.value is None and a.data_type == "n" and b.value for a, b in pairs):
                    others.append(Unread("formulas"))
    return sheets


def _xls(path: Path, others: list[Part]) -> Sheets:
    try:
        book = xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True)
    except xlrd.XLRDError as error:
        others.append(Unread("encrypted" if "encrypted" in str(error) else "damaged"))
        return {}

    def spelt(cell: xlrd.sheet.Cell) -> str:
        value, style = cell.value, book.format_map.get(book.xf_list[cell.xf_index].format_key)
        if cell.ctype == xlrd.XL_CELL_DATE:
            value = xlrd.xldate_as_datetime(value, book.datemode)
        elif cell.ctype == xlrd.XL_CELL_ERROR:
            value = xlrd.error_text_from_code.get(value, "#N/A")
        elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
            value = bool(value)
        return _spelt(value, (style and style.format_str) or "", others)

    notes = [note.text for sheet in book.sheets() for note in sheet.cell_note_map.values()]
    others += [*notes, *_beside_cells(path, len(notes))]
    others += (
        Aside(str(link.url_or_path or "")) for s in book.sheets() for link in s.hyperlink_list
    )
    return {s.name: [list(map(spelt, row)) for row in s.get_rows()] for s in book.sheets()}


def _beside_cells(path: Path, notes: int) -> Iterator[Part]:
    """An .xls's headers and properties. Text boxes, pictures and embedded files are not read."""
    with OleFileIO(str(path)) as file:
        stream = file.openstream("Workbook" if file.exists("Workbook") else "Book").read()
        unread = not all(USUAL_STREAMS.fullmatch(names[0]) for names in file.listdir())
        facts = [getattr(file.get_metadata(), name) for name in PROPERTIES]
    yield from (Aside(one.decode("cp1252", "replace")) for one in facts if isinstance(one, bytes))
    at = boxes = 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        body, at = stream[at + 4 : at + 4 + size], at + 4 + size
        if kind in HEADERS and size > 3:  # its length, whether it is wide, and its characters
            header = body[3:].decode("utf-16-le" if body[2] == 1 else "latin-1", "replace")
            yield word.HEADER_CODE.sub(" ", header)
        boxes += kind == TEXT_BOX
        unread |= kind == DRAWINGS and PICTURE in body
    if unread or boxes > notes:  # a comment is a text box too
        yield Unread("old-format")


def _spelt(value: object, number_format: str, others: list[Part]) -> str:
    """As the cell shows, but a date in ISO's form. `others` gets its other spelling."""
    if isinstance(value, datetime):
        others.append(Aside(number_formats.day(value, number_format)))
        return value.date().isoformat() if value.time() == time() else str(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        shown = number_formats.whole_number(int(value), number_format)
        if str(int(value)) not in shown:
            others.append(Aside(str(int(value))))
        return shown
    if isinstance(value, str) and value.strip():
        lines = visible(unescape(value)).strip().replace("\r\r", "\r").splitlines()
        return number_formats.text("\n".join(lines), number_format)
    return "" if value is None else str(value).strip()
