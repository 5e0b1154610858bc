"""Excel workbooks: every sheet, hidden or not, with its comments."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path

import openpyxl
import xlrd

from llm_triage.data.office import word
from llm_triage.data.office.formats import is_zip
from llm_triage.data.office.parts import Part, Unread

Sheet = list[list[str]]


def read(path: Path) -> Iterator[Part]:
    sheets, others = contents(path)
    for sheet in sheets:
        yield "\n".join("\t".join(row).rstrip("\t") for row in sheet)
    yield from others


def contents(path: Path) -> tuple[list[Sheet], list[Part]]:
    """The rows with a cell, of each sheet that has any, and what else the workbook holds."""
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        sheets, others = _xlsx(path) if is_zip(path) else _xls(path)
    filled = ([row for row in sheet if any(row)] for sheet in sheets)
    kept = [part for part in others if not isinstance(part, str) or part.strip()]
    return list(filter(None, filled)), kept


def _xlsx(path: Path) -> tuple[list[Sheet], list[Part]]:
    sheets, others = [], list(word.read(path))
    with path.open("rb") as one, path.open("rb") as other:  # by a path, it goes by the suffix
        values = openpyxl.load_workbook(one, read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(other, read_only=True)
        for sheet, typed in zip(values.worksheets, formulas.worksheets, strict=True):
            sheet.reset_dimensions()  # some programs record them wrongly
            typed.reset_dimensions()
            rows = []
            for row, as_typed in zip(sheet.iter_rows(), typed.iter_rows(), strict=True):
                rows.append([_spelt(cell.value, cell.number_format or "") for cell in row])
                pairs = zip(row, as_typed, strict=True)
                if any(a.value is None and a.data_type == "n" and b.value for a, b in pairs):
                    others.append(Unread("formulas"))
            sheets.append(rows)
    return sheets, others


def _xls(path: Path) -> tuple[list[Sheet], list[Part]]:
    try:
        book = xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True)
    except xlrd.XLRDError as error:
        return [], [Unread("encrypted" if "encrypted" in str(error) else "damaged")]

    def spelt(cell: xlrd.sheet.Cell) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return _spelt(xlrd.xldate_as_datetime(cell.value, book.datemode), "")
        style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return _spelt(cell.value, style.format_str if style else "")

    sheets = [[list(map(spelt, row)) for row in sheet.get_rows()] for sheet in book.sheets()]
    return sheets, [note.text for s in book.sheets() for note in s.cell_note_map.values()]


def _spelt(value: object, number_format: str) -> str:
    """A whole number keeps the leading zeros that its format shows, as a phone number's does."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return "" if value is None else str(value).strip()
