"""PDF, Word, Excel, e-mail, HTML and zip files as text. Their libraries are an extra."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from llm_triage.core import limits
from llm_triage.core.files import is_disk_full
from llm_triage.data.office.formats import SUFFIXES, is_office, is_zip, reader_of
from llm_triage.data.office.parts import GAPS, Gap, Member, Unread
from llm_triage.data.streams import check_expansion
from llm_triage.errors import InputError

__all__ = ["GAPS", "SUFFIXES", "Extracted", "Gap", "OtherFile", "check_size", "is_office", "unpack"]


@dataclass(frozen=True)
class Extracted:
    """One document, message or archive. An archive has no text of its own."""

    name: str
    text: str
    gaps: tuple[Gap, ...]
    members: int = 0


@dataclass(frozen=True)
class OtherFile:
    """A file of any other format. If it was unpacked, `path` lasts until the next is asked for."""

    name: str
    path: Path


def unpack(path: Path, name: str) -> Iterator[Extracted | OtherFile]:
    """The file and all that is inside it, under names such as mail.zip/1.eml/letter.pdf."""
    return _Unpacking(path).read(path, name, depth=0)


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
            yield OtherFile(name, path)
            return
        texts: list[str] = []
        gaps: list[Gap] = []
        members = characters = 0
        try:
            self.count(path)
            for part in reader_of(path)(path):
                if isinstance(part, Member):
                    members += 1
                    yield from self._member(part, f"{name}/{part.name}", depth + 1)
                elif isinstance(part, Unread):
                    gaps.append(part.gap)
                elif part.strip():
                    texts.append("\n".join(part.strip().splitlines()))
                    limits.DOCUMENT.check(characters := characters + len(part), name)
        except InputError:
            raise
        except Exception as error:  # each library has errors of its own for a broken file
            gaps.append(_gap_of(error))
        text = "\n".join(texts).encode(errors="replace").decode()  # no lone surrogate
        yield Extracted(name, text, tuple(dict.fromkeys(gaps)), members)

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


def _gap_of(error: Exception) -> Gap:
    if is_disk_full(error):
        raise error
    if isinstance(error, ImportError):
        return "missing-extra"
    return "no-access" if isinstance(error, PermissionError | FileNotFoundError) else "damaged"
