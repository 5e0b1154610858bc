"""What marks a date of birth, and those that a spreadsheet has left as a count of days."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

BORN = r"(?i:\bborn|birth|\bdob|geb[.ou]|naiss|nacim|рожд|出生|生年|생년)"
BIRTH = re.compile(rf"{BORN}[^\d\n]{{0,12}}$")
LABELLED = re.compile(rf"{BORN}[^\d\n]{{0,6}}[:：=\t][ \"']*(\d{{4,5}})(?:\.0)?(?![\w/-]|\.\d)")
THOUSANDS = re.compile(r"[,.\s](?=\d{3}$)")
DAY_ZERO, DAYS = date(1899, 12, 30), range(3000, 50_000)  # from 1908 on, so that a year is none


def serial_birthdays(text: str) -> Iterator[str]:
    """A line for each, after a label or in a column."""
    for cell in (*LABELLED.findall(text), *_column(text)):
        with suppress(ValueError):
            days = float(THOUSANDS.sub("", cell.strip()))
            if days.is_integer() and int(days) in DAYS:
                yield f"Date of birth: {DAY_ZERO + timedelta(days)}"


def _column(text: str) -> Iterator[str]:
    if heading := re.search(BORN, text):
        lines = text[text.rfind("\n", 0, heading.start()) + 1 :].splitlines()
        with suppress(csv.Error):  # a line of prose that is too long for a cell
            names, *rows = csv.reader(lines, delimiter=max("\t;,|", key=lines[0].count))
            columns = [at for at, name in enumerate(names) if re.search(BORN, name)]
            yield from (row[at] for row in rows for at in columns if at < len(row))
