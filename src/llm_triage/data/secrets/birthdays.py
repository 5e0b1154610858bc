"""What marks a date of birth, and those that a spreadsheet has left as a count of days."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

BORN = r"(?i:\bborn|birth|\bdob|geb[.ou]|naiss|nacim|рожд|出生|生年|생년)"
BIRTH = re.compile(rf"{BORN}[^\d\n]{{0,12}}$")
DAYS = r"([1-4]\d{4}|[3-9]\d{3})(?:\.0)?"  # from 1908 on, so that a year is none
LABELLED = re.compile(rf"{BORN}[^\d\n]{{0,6}}[:：=\t][ \"']*{DAYS}(?![\w/-]|\.\d)")
DAY_ZERO = date(1899, 12, 30)


def serial_birthdays(text: str) -> Iterator[str]:
    """A line for each, after a label or in a column."""
    counts = LABELLED.findall(text)
    if heading := re.search(BORN, text):
        lines = text[text.rfind("\n", 0, heading.start()) + 1 :].splitlines()
        with suppress(csv.Error):  # a line of prose that is too long for a cell
            names, *rows = csv.reader(lines, delimiter=max("\t;,|", key=lines[0].count))
            columns = [at for at, name in enumerate(names) if re.search(BORN, name)]
            cells = (row[at].strip() for row in rows for at in columns if at < len(row))
            counts += [days[1] for cell in cells if (days := re.fullmatch(DAYS, cell))]
    return (f"Date of birth: {DAY_ZERO + timedelta(int(days))}" for days in counts)
