"""What a reader finds in one file: pieces of text, files inside it, and what it cannot read."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Literal

Gap = Literal[
    "no-text", "pictures", "encrypted", "damaged", "unknown-format", "old-format", "formulas",
    "missing-extra", "no-access",
]  # fmt: skip
GAPS: dict[Gap, str] = {
    "no-text": "it has pages with no text, as a scan has. Run it through OCR",
    "pictures": "it has large pictures, which are not read. Add any text in them as a file",
    "encrypted": "it is encrypted. Save a copy without the password",
    "damaged": "it is damaged or cut short. Copy it again",
    "unknown-format": "its format is not one that is read. Save it as text, PDF, .docx or .xlsx",
    "old-format": "it is an old Office or rich-text format. Save it as .docx, .xlsx or .eml",
    "formulas": "it has formulas whose values were not saved. Open it, and save it again",
    "missing-extra": "reading it needs an extra. In your clone of llm-triage, run: "
    "pip install '.[documents]'",
    "no-access": "it cannot be opened. Check its permissions, or where its link leads",
}
LARGE_PICTURE = 250_000  # pixels. A logo has fewer, and a legible page has more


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


Part = str | Member | Unread


def picture(content: bytes) -> Iterator[Unread]:
    """A picture inside a document is passed over only if it is too small to hold a page."""
    from PIL import Image

    try:
        width, height = Image.open(io.BytesIO(content)).size
    except (OSError, Image.DecompressionBombError):
        width = height = LARGE_PICTURE
    if width * height >= LARGE_PICTURE:
        yield Unread("pictures")
