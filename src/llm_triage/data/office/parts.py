"""What a reader finds in one file: pieces of text, files inside it, and what it cannot read."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Literal

Gap = Literal[
    "no-text", "pictures", "encrypted", "damaged", "unknown-format", "old-format", "formulas",
    "missing-extra", "no-access", "illegible",
]  # fmt: skip
GAPS: dict[Gap, str] = {
    "no-text": "it has pages with no text, as a scan has. Install Tesseract, which reads them",
    "pictures": "it has pictures, which may hold text. Install Tesseract, which reads them",
    "illegible": "it has pictures or scans that OCR could not read with confidence. Install "
    "Tesseract's data for their language, or put a file with any text in them in their place",
    "encrypted": "it is encrypted. Save a copy without the password",
    "damaged": "it is damaged or cut short. Copy it again",
    "unknown-format": "its format is not one that is read. Save it as text, PDF, .docx or .xlsx",
    "old-format": "it is an old Office or rich-text format. Save it as .docx, .xlsx or .eml",
    "formulas": "it has formulas whose values were not saved. Open it, and save it again",
    "missing-extra": "reading it needs an extra. In your clone of llm-triage, run: "
    "pip install '.[documents]'",
    "no-access": "it cannot be opened. Check its permissions, or where its link leads",
}
UNSEEN: dict[int, str | None] = {
    **dict.fromkeys([0, 0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, 0xFEFF]),
    **dict.fromkeys(range(0x2066, 0x206A)),
    **dict.fromkeys([0xA0, 0x2007, 0x2009, 0x202F], " "),
    **dict.fromkeys([0x2010, 0x2011], "-"),
}
"""Soft hyphens, marks of direction and no-break characters, which split a value unseen."""


@dataclass(frozen=True)
class Unread:
    gap: Gap


@dataclass(frozen=True)
class Member:
    """An attachment, a message of a mailbox, or a file in an archive."""

    name: str
    open: Callable[[], IO[bytes]]

    @classmethod
    def of(cls, name: str, content: bytes) -> Member:
        return cls(name, lambda: io.BytesIO(content))


@dataclass(frozen=True)
class Aside:
    """No part of the running text: another reading of it, a property, or a script's value."""

    text: str


Part = str | Member | Unread | Aside


def aside(parts: Iterable[Part]) -> Iterator[Part]:
    return (Aside(part) if isinstance(part, str) else part for part in parts)


def visible(text: str) -> str:
    """Without unseen characters or lone surrogates."""
    return text.translate(UNSEEN).encode(errors="replace").decode()
