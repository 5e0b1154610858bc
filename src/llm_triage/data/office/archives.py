"""The files in a zip archive, and a document that gzip or its kin has packed."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from llm_triage.data.office.parts import Aside, Member, Part, Unread
from llm_triage.data.streams import chunks

ENCRYPTED = 0x1


def read(path: Path) -> Iterator[Part]:
    """Nothing is unpacked to where a member's name points."""
    with ZipFile(path) as archive:
        for comment in (archive.comment, *(info.comment for info in archive.infolist())):
            yield Aside(comment.decode(errors="replace"))
        for info in sorted(archive.infolist(), key=lambda info: info.filename):
            if info.flag_bits & ENCRYPTED:
                yield Unread("encrypted")
            elif not info.is_dir():
                yield Member(info.filename, partial(archive.open, info))


def read_packed(path: Path) -> Iterator[Part]:
    with tempfile.NamedTemporaryFile() as unpacked:
        for chunk in chunks(path):
            unpacked.write(chunk)
        unpacked.seek(0)
        yield Member(f"unpacked{Path(path.stem).suffix}", lambda: unpacked)
