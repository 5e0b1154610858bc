"""A PDF's pages, comments, form fields and attachments."""

from __future__ import annotations

import logging
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pypdf import PageObject, PdfReader

from llm_triage.data.office.parts import LARGE_PICTURE, Member, Part, Unread

INVISIBLE = 3  # the rendering mode of the text that OCR lays over a scan
GARBLED = 0.1  # of a page's characters, where a font does not say what its glyphs are
BLANK_BYTES = 200  # of drawing commands
LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}

logging.getLogger("pypdf").addHandler(logging.NullHandler())


def read(path: Path) -> Iterator[Part]:
    with path.open("rb") as file:
        pdf = PdfReader(file)
        if pdf.is_encrypted and not pdf.decrypt(""):  # many only restrict printing
            yield Unread("encrypted")
            return
        for page in pdf.pages:
            yield from _page(page)
        for name, field in (pdf.get_fields() or {}).items():
            if value := field.get("/V"):
                yield f"{name}: {value}"
        for attached in pdf.attachment_list:
            yield Member.of(attached.name, attached.content)


def _page(page: PageObject) -> Iterator[Part]:
    modes = set()

    def note_mode(operator: bytes, operands: list[Any], *matrices: object) -> None:
        if operator == b"Tr":
            modes.add(int(operands[0]))

    text = page.extract_text(visitor_operand_before=note_mode).translate(LIGATURES)
    unknown = sum(c == "\ufffd" or not (c.isprintable() or c.isspace()) for c in text)
    pictures = any(size >= LARGE_PICTURE for size in _picture_sizes(page, set()))
    drawn = page.get_contents()
    if unknown > GARBLED * len(text):
        yield Unread("no-text")
    elif text.strip():
        yield text
        if pictures and INVISIBLE not in modes:
            yield Unread("pictures")
    elif len(page.images) or (drawn is not None and len(drawn.get_data()) > BLANK_BYTES):
        yield Unread("no-text")
    for reference in page.annotations or []:
        note = reference.get_object()
        link = str(note["/A"].get("/URI", "")) if "/A" in note else ""
        yield from filter(None, [str(note["/Contents"]) if "/Contents" in note else "", link])


def _picture_sizes(owner: Any, seen: set[int]) -> Iterator[int]:
    """In pixels, without decoding any. Forms may hold pictures, and each other."""
    resources = owner["/Resources"] if "/Resources" in owner else {}  # noqa: SIM401 - get leaves references unresolved
    for reference in resources["/XObject"].values() if "/XObject" in resources else []:
        inner = reference.get_object()
        if inner.get("/Subtype") == "/Image":
            yield int(inner["/Width"]) * int(inner["/Height"])
        elif id(inner) not in seen:
            seen.add(id(inner))
            yield from _picture_sizes(inner, seen)
