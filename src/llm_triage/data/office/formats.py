"""Which reader a file needs: by its content, or for e-mail and web pages also by its suffix."""

from __future__ import annotations

import codecs
import importlib
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

from llm_triage.data.office.parts import Gap, Part, Unread
from llm_triage.data.streams import chunks
from llm_triage.errors import InputError

Reader = Callable[[Path], Iterator[Part]]
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
BY_SUFFIX = {
    **dict.fromkeys((".html", ".htm", ".xhtml", ".svg"), "web:read"),
    **dict.fromkeys((".eml", ".mht", ".mhtml", ".emlx"), "mail:read_message"),
    ".mbox": "mail:read_mailbox",
}
BINARY_SUFFIXES = (".pdf", ".docx", ".docm", ".pptx", ".xlsx", ".xlsm", ".xls", ".msg", ".zip")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp")
SUFFIXES = (*BY_SUFFIX, *BINARY_SUFFIXES, *PICTURE_SUFFIXES)
MAILBOX = re.compile(rb"From \S+ .*\d{4}\r?\n[\w-]+:")
WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|table)", re.I)
PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM....\0{4}|RIFF....WEBP", re.S
)
PACKED = (b"\x1f\x8b\x08", b"BZh91AY", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd")
APPLE_MAIL = re.compile(rb"(\d{1,10}) *\r?\n(?=[\w-]+:)")
FIELDS = re.compile(rb"\s*(?:\d+ *\r?\n)?((?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+)++)")
MAIL_FIELDS = (
    re.compile(rb"^(from|to|received|return-path|delivered-to):.*@", re.I | re.M),
    re.compile(
        rb"^(mime-version|message-id|received|content-(type|transfer-encoding)):", re.I | re.M
    ),
)
"""A message has both. A letter or a note that starts with From: and To: is plain text."""
START_BYTES = 32_768  # a message's headers can be this long


def is_office(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True
    if (start := _start(path)).startswith(PACKED):
        with suppress(InputError):
            inner = next(chunks(path), b"")[:START_BYTES]
            return Path(path.stem).suffix.lower() in SUFFIXES or is_document(inner)
    return is_document(start)


def is_document(start: bytes) -> bool:
    """Whether a file that starts so has a reader here, whatever its name."""
    known = start.startswith((ZIP, OLE, b"%PDF-")) or PICTURE.match(start) or MAILBOX.match(start)
    return bool(known) or _is_message(start)


def unmarked(content: bytes) -> bytes:
    """In UTF-8 with no byte-order mark, if it has one. Notepad may have saved a message."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace").encode()
    return content.removeprefix(codecs.BOM_UTF8)


def _is_message(start: bytes) -> bool:
    fields = FIELDS.match(unmarked(start[:START_BYTES]))
    return bool(fields and all(one.search(fields[1]) for one in MAIL_FIELDS))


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
    if start.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in start[:1024]):
        return "pdf:read"
    if start.startswith(PACKED):
        return "archives:read_packed"
    if PICTURE.match(start):
        return "pictures:read"
    if MAILBOX.match(start):
        return "mail:read_mailbox"
    if _is_message(start) and suffix != ".mbox":
        return "mail:read_message"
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
            return "outlook:read"
        return "sheets:read" if file.exists("Workbook") or file.exists("Book") else "old-format"


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(START_BYTES)
    except OSError:  # whoever reads it next says why
        return b""
