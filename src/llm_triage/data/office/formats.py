"""Which reader a file needs: by its content, or for e-mail and web pages also by its suffix."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from zipfile import ZipFile

from llm_triage.data.office.parts import Gap, Part, Unread

Reader = Callable[[Path], Iterator[Part]]
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
BY_SUFFIX = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), "web:read"),
    **dict.fromkeys((".eml", ".mht", ".mhtml"), "mail:read_message"),
    ".mbox": "mail:read_mailbox",
}
BINARY_SUFFIXES = (".pdf", ".docx", ".docm", ".pptx", ".xlsx", ".xlsm", ".xls", ".msg", ".zip")
SUFFIXES = (*BY_SUFFIX, *BINARY_SUFFIXES)
MAILBOX = re.compile(rb"From \S+ .*\d{4}\r?\n[\w-]+:")
WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|table)", re.I)


def is_office(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True
    start = _start(path)
    return start.startswith((ZIP, OLE, b"%PDF-")) or bool(MAILBOX.match(start))


def is_zip(path: Path) -> bool:
    """By its start. zipfile goes by the end, where an old Excel file may keep its theme."""
    return _start(path).startswith(ZIP)


def reader_name(path: Path) -> str | Gap:
    """MODULE:FUNCTION, or why there is none."""
    start, suffix = _start(path), path.suffix.lower()
    if start.startswith(ZIP):
        with ZipFile(path) as archive:
            names = set(archive.namelist())
        if "[Content_Types].xml" in names:
            return "sheets:read" if any(n.startswith("xl/") for n in names) else "word:read"
        return "unknown-format" if "mimetype" in names else "archives:read"  # OpenDocument, EPUB
    if start.startswith(OLE):
        return _inside_compound_file(path)
    if start.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in start):
        return "pdf:read"
    if MAILBOX.match(start):
        return "mail:read_mailbox"
    if suffix == ".xls" and WEB_PAGE.match(start):  # as many web sites export a table
        return "web:read"
    return BY_SUFFIX.get(suffix, "damaged")


def reader_of(path: Path) -> Reader:
    name = reader_name(path)
    module, _, function = name.partition(":")
    if not function:
        return lambda path: iter([Unread(name)])  # type: ignore[arg-type]
    found: Reader = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    return found


def _inside_compound_file(path: Path) -> str:
    from olefile import OleFileIO

    with OleFileIO(str(path)) as file:
        if file.exists("EncryptedPackage"):
            return "encrypted"
        if file.exists("__properties_version1.0"):
            return "mail:read_outlook"
        return "sheets:read" if file.exists("Workbook") or file.exists("Book") else "old-format"


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1024)
    except OSError:  # whoever reads it next says why
        return b""
