"""Every file of a folder as text, whole: no column is chosen, and nothing is passed over unsaid."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from llm_triage.core import limits
from llm_triage.core.ownership import is_ours
from llm_triage.data import office
from llm_triage.data.columns import KNOWN, entries
from llm_triage.data.corpus import Document
from llm_triage.data.rows import JSON_SUFFIXES, is_arrow, open_file, suffix
from llm_triage.data.sources import MODEL_FILES, expand, missing
from llm_triage.data.streams import NOT_TEXT, Log, TextFile, chunks
from llm_triage.deletion.record import FileRead, Status
from llm_triage.errors import InputError

SYSTEM_FILES = re.compile(r"(?i)(.*/)?(\.DS_Store|thumbs\.db|desktop\.ini|\._[^/]*|~\$[^/]*)")
"""What an operating system leaves beside documents."""
PIECE_CHARACTERS = 1_000_000  # of a large text file, such as a log


class Reading:
    """The documents of a folder, a file or a glob. `files` fills as they are read."""

    def __init__(self, source: str | Path, encoding: str | None) -> None:
        self.source, self.encoding = Path(source).expanduser(), encoding
        self.files: list[FileRead] = []
        self.log = Log()
        self.matches = [self.source] if os.path.lexists(self.source) else expand(self.source)
        if not self.matches:
            raise missing(self.source)
        if (self.source / MODEL_FILES[0]).exists() and any(self.source.glob("*.safetensors")):
            raise InputError("this folder holds a model, not documents. Check the order", source)

    def __iter__(self) -> Iterator[Document]:
        self.files = []
        in_folder = self.matches == [self.source] and self.source.is_dir()
        root = self.source if in_folder else os.path.commonpath([m.parent for m in self.matches])
        for path in (path for match in self.matches for path in self._walk(match, set())):
            name = os.fsencode(path.relative_to(root).as_posix()).decode(errors="replace")
            if not (path.is_file() and os.access(path, os.R_OK)):
                self._note(name, False, ["no-access"])
            elif not (SYSTEM_FILES.fullmatch(name) or is_ours(path)):
                yield from self._unpacked(office.unpack(path, name))

    def _walk(self, path: Path, seen: set[Path]) -> Iterator[Path]:
        if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
            yield path
        elif path.resolve() not in seen:
            seen.add(path.resolve())
            for inner in sorted(path.iterdir()):
                yield from self._walk(inner, seen)

    def _unpacked(self, files: Iterable[office.Extracted | office.OtherFile]) -> Iterator[Document]:
        for found in files:
            if SYSTEM_FILES.fullmatch(found.name):
                continue
            if isinstance(found, office.OtherFile):
                yield from self._other(found)
                continue
            if "missing-extra" in found.gaps:
                raise InputError(office.GAPS["missing-extra"], found.name)
            self._note(found.name, bool(found.text or found.members), list(found.gaps))
            if found.whole:
                yield Document(found.name, found.whole)

    def _other(self, file: office.OtherFile) -> Iterator[Document]:
        count, gaps = 0, list[str]()
        try:
            for count, text in enumerate(self._texts(file.path), 1):
                for found in office.unpack_text(text, file):
                    if isinstance(found, office.OtherFile) or found.name != file.name:
                        yield from self._unpacked([found])  # a file in base64
                        continue
                    gaps += [gap for gap in found.gaps if gap not in gaps]
                    yield Document(file.name if count == 1 else f"{file.name}:{count}", found.whole)
        except InputError as error:
            if error.reason == "too-large" or (error.option and self.encoding):
                raise
            gaps.append(_gap_of(file.path, error))
        self._note(file.name, bool(count), gaps)

    def _texts(self, path: Path) -> Iterator[str]:
        """JSON and Parquet by the row, so that escapes are undone. Anything else as it stands."""
        if is_arrow(path) or suffix(path) in JSON_SUFFIXES:
            log = Log()
            with suppress(InputError):
                usual = sum(1 for _ in entries(self._rows(path, log), None, path, log))
                if usual and not log.left_out:  # as a model was most likely trained on it
                    rows = self._rows(path, log)
                    yield from (text for _, text, _ in entries(rows, None, path, log))
                    return
            if is_arrow(path) or self._has_whole_rows(path):
                yield from ("\n".join(_leaves(row)) for row in self._rows(path, Log()))
                return
        piece: list[str] = []
        size = 0
        for line in TextFile(path, self.encoding, self.log).lines():
            piece.append(line)
            if (size := size + len(line)) > PIECE_CHARACTERS:
                yield "".join(piece)
                piece, size = [], 0
        yield from filter(None, ["".join(piece).strip()])

    def _rows(self, path: Path, log: Log) -> Iterator[object]:
        rows = open_file(path, self.encoding, KNOWN, log)
        return rows.lines() if isinstance(rows, TextFile) else rows

    def _has_whole_rows(self, path: Path) -> bool:
        log = Log()
        with suppress(InputError):
            return sum(1 for _ in self._rows(path, log)) > 0 and not log.left_out
        return False

    def _note(self, name: str, has_text: bool, gaps: list[str]) -> None:
        status: Status = "read" if not gaps else "partly-read" if has_text else "not-read"
        self.files.append(FileRead(name=name, status=status, gaps=gaps))


def _leaves(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, f"{key}: ")
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _leaves(inner, name)
    elif isinstance(value, bytes):
        yield name + value.decode(errors="ignore")
    elif value is not None:
        yield f"{name}{value}".encode(errors="replace").decode()


def _gap_of(path: Path, error: InputError) -> str:
    try:
        start = next(chunks(path), b"")
    except InputError:
        return "damaged"
    if start.startswith(b"{\\rtf"):
        return "old-format"
    is_text = b"\0" not in start and not start.startswith(tuple(NOT_TEXT))
    return "damaged" if is_arrow(path) or (is_text and error.option) else "unknown-format"


def values_of(given: object, option: str, encoding: str | None) -> list[str]:
    """From a list of values, or a file with one on each line."""
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        if not (path := Path(given).expanduser()).is_file():
            message = f"no such file. Give --{option} a text file with one value a line"
            raise InputError(message, path, option=option)
        given = list(TextFile(path, encoding, Log()).lines())
    if not isinstance(given, list | tuple) or not all(isinstance(one, str) for one in given):
        raise InputError(f"{option} takes a file, or a list of texts", option=option)
    values = list(dict.fromkeys(filter(None, (one.strip() for one in given))))
    limits.SECRETS.check(len(values), f"--{option}")
    if not values:
        raise InputError(
            f"--{option} lists no value. Add one a line, or leave it out", option=option
        )
    return values
