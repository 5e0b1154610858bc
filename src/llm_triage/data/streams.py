"""A file's bytes as text: compression, encoding, and what is not text at all."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom
from xopen import xopen

from llm_triage.core import limits
from llm_triage.core.records import LeftOut, Notice
from llm_triage.errors import InputError

CHUNK = 1 << 20
NAMED = 1000  # notes, and names of what is left out

PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
NOT_TEXT = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer, not the data. Run `git annex get`",
    b"PK\x03\x04": "a zip archive or an Office file. Unpack it, or save it as CSV or text",
    b"\xd0\xcf\x11\xe0": "an Office file. Save it as CSV or text",
    b"%PDF-": "a PDF. Only a corpus can be one, and not a compressed one",
    b"{\\rtf": "rich text. Save it as plain text",
    **{
        bytes([0x80, protocol]): "a pickle, which can run code. Save it as JSON lines or Parquet"
        for protocol in range(2, 6)
    },
}
CONTROLS = re.compile("[\x00-\x08\x0e-\x19]")
ENCODINGS = [f"cp{n}" for n in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 874, 932, 949, 850)]
ENCODINGS += ["koi8_r", "mac_roman", "euc_jp", "gb18030", "big5", "utf_16_le", "utf_16_be"]


@dataclass
class Log:
    """What readers found out on the way."""

    notes: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    left_out: dict[str, LeftOut] = field(default_factory=dict)
    known_columns: bool = False
    """Of a benchmark, whose other fields are no concern of the user's."""

    def leave_out(self, code: str, name: object, count: int = 1) -> None:
        """`code` is one of `left_out.MESSAGES`."""
        if code not in self.left_out:
            self.left_out[code] = LeftOut(code=code, count=0, names=[])
        found = self.left_out[code]
        found.count += count
        if len(found.names) < NAMED and str(name) not in found.names:
            found.names.append(str(name))

    def note(self, fact: str) -> None:
        if len(self.notes) < NAMED and fact not in self.notes:
            self.notes.append(fact)

    def warn(self, code: str, message: str, subject: object) -> None:
        """One warning for each message, however many files it is about."""
        known = next((notice for notice in self.warnings if notice.message == message), None)
        if known is None:
            self.warnings.append(Notice(code=code, message=message, subjects=[str(subject)]))
        elif len(known.subjects) < 20 and str(subject) not in known.subjects:
            known.subjects.append(str(subject))


def check_expansion(unpacked: int, path: Path) -> None:
    if unpacked > limits.ALWAYS_UNPACKED_BYTES:
        limits.EXPANSION.check(unpacked / path.stat().st_size, path)


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    # A descriptor has no suffix, so xopen goes by the content.
    with os.fdopen(os.open(path, os.O_RDONLY), "rb") as raw, xopen(raw, "rb", threads=0) as stream:
        yield stream


def chunks(path: Path) -> Iterator[bytes]:
    size = 0
    try:
        with _unpacked(path) as stream:
            while chunk := stream.read(CHUNK):
                size += len(chunk)
                check_expansion(size, path)
                yield chunk
    except InputError:
        raise
    except Exception as error:  # the system's, or any codec's own
        cause = getattr(error, "strerror", None) or "damaged or cut short"
        raise InputError(f"cannot be read ({cause}). Check it, or copy it again", path) from error


class TextFile:
    """A file that has been checked from end to end, and can be read as often as needed."""

    def __init__(self, path: Path, encoding: str | None, log: Log) -> None:
        self.path = path
        start = next(chunks(path), b"")
        for magic, what in NOT_TEXT.items():
            if start.startswith(magic):
                raise InputError(f"this is {what}", path)
        named = identify_sig_or_bom(start)[0] or encoding
        self.encoding = _known(named or "utf-8")
        line = self._first_undecodable_line()
        if not named and (line or self._is_binary(start)) and (guess := self._guess(start)):
            self.encoding = _known(guess)
            line = self._first_undecodable_line()
            if not guess.startswith("utf"):
                message = f"A file is not UTF-8, and was read as {guess}. If wrong, give --encoding"
                log.warn("encoding-guessed", message, path)
        if self._is_binary(start):
            raise InputError("this is a binary file. Give text, JSON, CSV, TSV or Parquet", path)
        if line:
            message = f"line {line} is not valid {self.encoding}. Fix it, or give --encoding"
            raise InputError(message, path, option="encoding")
        log.note(self.encoding)
        with self.open() as stream:
            self.head = stream.read(CHUNK).lstrip("\ufeff")

    def _is_binary(self, start: bytes) -> bool:
        opening = start[:8192].decode(self.encoding, "replace")
        return len(CONTROLS.findall(opening)) > max(1, len(opening) / 100)

    def _first_undecodable_line(self) -> int | None:
        decoder, line, self.characters = codecs.getincrementaldecoder(self.encoding)(), 1, 0
        try:
            for chunk in chunks(self.path):
                text = decoder.decode(chunk)
                line, self.characters = line + text.count("\n"), self.characters + len(text)
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            return line + before.count(b"\n")
        return None

    def _guess(self, start: bytes) -> str | None:
        sample = start if 0 in start else b""  # UTF-16 has zeros. Else ASCII lines tell nothing
        for chunk in () if sample else chunks(self.path):
            sample += b"\n".join(line for line in chunk.splitlines() if not line.isascii())
            if len(sample) > 100_000:
                break
        as_utf8 = sample.decode("utf-8", "replace")
        if 0 not in sample and 2 * as_utf8.count("\ufffd") <= sum(c > "\x7f" for c in as_utf8):
            return None  # damaged UTF-8, or a mixture: any one guess would garble the rest
        found = from_bytes(sample, cp_isolation=ENCODINGS, preemptive_behaviour=False)
        for match in found:  # short Western text fits other code pages about as well as its own
            if "cp1252" in match.could_be_from_charset and match.chaos < found[0].chaos + 0.1:
                return "cp1252"
        return found[0].encoding if found else None

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """The text, with every kind of line end as \\n."""
        with _unpacked(self.path) as stream:
            yield io.TextIOWrapper(stream, self.encoding)

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            while line := stream.readline(limits.DOCUMENT.most + 2):
                limits.DOCUMENT.check(len(line) - line.endswith("\n"), self.path)
                # Joined files keep their byte-order marks, and DOS ends a file with Ctrl-Z.
                yield line.strip("\ufeff\x1a")


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)
        return codecs.lookup(encoding).name
    except LookupError as error:
        raise InputError(
            f"--encoding cannot be {encoding!r}: give one such as utf-8, utf-16 or cp1252",
            option="encoding",
        ) from error
