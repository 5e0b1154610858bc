"""PDF, Word, Excel, e-mail, HTML, picture and zip files as text. Their libraries are an extra."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from llm_triage.core import limits
from llm_triage.core.files import is_disk_full
from llm_triage.data.office.escapes import in_plain_text
from llm_triage.data.office.formats import SUFFIXES, is_office, is_zip, reader_of
from llm_triage.data.office.parts import GAPS, Aside, Gap, Member, Part, Unread, visible
from llm_triage.data.streams import check_expansion
from llm_triage.errors import InputError

__all__ = [
    "GAPS",
    "READINGS",
    "SUFFIXES",
    "Extracted",
    "Gap",
    "OtherFile",
    "check_size",
    "is_office",
    "unpack",
    "unpack_text",
]

READINGS = "\n\n\f\n\n"


@dataclass(frozen=True)
class Extracted:
    """One document, message or archive. An archive has no text of its own."""

    name: str
    text: str
    gaps: tuple[Gap, ...]
    members: int = 0
    other_readings: tuple[str, ...] = ()
    """Values may be in these alone: lines joined another way, properties, scripts' data."""

    @property
    def whole(self) -> str:
        """The text, and after READINGS the other readings, if there are any."""
        return self.text + (
            READINGS + "\n\n".join(self.other_readings) if self.other_readings else ""
        )


@dataclass(frozen=True)
class OtherFile:
    """A file of any other format. If it was unpacked, `path` lasts until the next is asked for."""

    name: str
    path: Path
    depth: int = 0


def unpack(path: Path, name: str) -> Iterator[Extracted | OtherFile]:
    """The file and all that is inside it, under names such as mail.zip/1.eml/letter.pdf."""
    return _Unpacking(path).read(path, name, depth=0)


def unpack_text(text: str, file: OtherFile) -> Iterator[Extracted | OtherFile]:
    """A piece of a plain file, as it stands and with its other readings, after the files in it."""
    unpacking = _Unpacking(file.path)
    for found in unpacking.collect(lambda: in_plain_text(text), file.name, file.depth, text):
        yield (
            replace(found, text=text)
            if isinstance(found, Extracted) and found.name == file.name
            else found
        )


def check_size(path: Path) -> None:
    _Unpacking(path).count(path)


@dataclass
class _Unpacking:
    outermost: Path
    size: int = 0
    files: int = 0

    def read(self, path: Path, name: str, depth: int) -> Iterator[Extracted | OtherFile]:
        limits.ARCHIVE_DEPTH.check(depth, name)
        if not is_office(path):
            yield OtherFile(name, path, depth)
            return

        def parts() -> Iterator[Part]:
            self.count(path)
            return reader_of(path)(path)

        yield from self.collect(parts, name, depth)

    def collect(
        self, parts: Callable[[], Iterator[Part]], name: str, depth: int, known: str = ""
    ) -> Iterator[Extracted | OtherFile]:
        texts: list[str] = []
        asides: dict[str, None] = {}
        gaps: dict[Gap, None] = {}
        members = characters = 0
        try:
            for part in parts():
                if isinstance(part, Member):
                    members += 1
                    yield from self._member(part, f"{name}/{part.name}", depth + 1)
                elif isinstance(part, Unread):
                    gaps[part.gap] = None
                elif isinstance(part, Aside):
                    asides |= dict.fromkeys(_lines(part.text))
                elif part.strip():
                    texts += _lines(part)
                    limits.DOCUMENT.check(characters := characters + len(part), name)
        except InputError as error:
            if error.reason == "too-large":
                raise
            gaps["damaged"] = None
        except Exception as error:  # each library has errors of its own for a broken file
            gaps[_gap_of(error)] = None
        shown = {line.strip() for line in (*texts, *_lines(known), "")}
        others = tuple(dict.fromkeys(o for one in asides if (o := one.strip()) not in shown))
        yield Extracted(name, "\n".join(texts), tuple(gaps), members, others)

    def count(self, path: Path) -> None:
        """Before anything is unpacked. zipfile reads no more than a member's declared size."""
        if is_zip(path):
            with ZipFile(path) as archive:
                self.size += sum(info.file_size for info in archive.infolist())
                self.files += len(archive.infolist())
            limits.ARCHIVE_BYTES.check(self.size, self.outermost)
            limits.ARCHIVE_FILES.check(self.files, self.outermost)
            check_expansion(self.size, self.outermost)

    def _member(self, member: Member, name: str, depth: int) -> Iterator[Extracted | OtherFile]:
        with tempfile.TemporaryDirectory() as folder:
            endings = PurePosixPath(member.name).suffixes[-2:]
            known = (one for one in endings if one[1:].isalnum() and len(one) < 12)
            path = Path(folder, "member" + "".join(known))
            try:
                with member.open() as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            except Exception as error:
                yield Extracted(name, "", (_gap_of(error),))
                return
            yield from self.read(path, name, depth)


def _lines(text: str) -> list[str]:
    return visible(text).strip().splitlines()


def _gap_of(error: Exception) -> Gap:
    if is_disk_full(error):
        raise error
    if isinstance(error, ImportError):
        return "missing-extra"
    return "no-access" if isinstance(error, PermissionError | FileNotFoundError) else "damaged"
