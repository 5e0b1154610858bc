"""The files in a zip archive."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from llm_triage.data.office.parts import Member, Part, Unread

ENCRYPTED = 0x1


def read(path: Path) -> Iterator[Part]:
    """Nothing is unpacked to where a member's name points."""
    with ZipFile(path) as archive:
        for info in sorted(archive.infolist(), key=lambda info: info.filename):
            if info.flag_bits & ENCRYPTED:
                yield Unread("encrypted")
            elif not info.is_dir():
                yield Member(info.filename, partial(archive.open, info))
