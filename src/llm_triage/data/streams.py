"""A file's bytes as text: compression, encoding, and what is not text at all."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from llm_triage.core.records import Notice
from llm_triage.errors import InputError

MAX_CHARACTERS = 64_000_000  # in a line, a row or a document
MAX_NESTING = 100
MAX_EXPANSION = 200  # unpacked size over packed size; prose gives 3 to 5
FREE_EXPANSION_BYTES = 64_000_000
CHUNK = 1 << 20

PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
NOT_TEXT = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer, not the data. Run `git annex get`",
    b"PK\x03\x04": "a zip archive or an Office file. Unpack it, or save it as CSV or text",
    b"\xd0\xcf\x11\xe0": "an Office file. Save it as CSV or text",
    b"%PDF-": "a PDF. Extract its text first",
    b"{\\rtf": "rich text. Save it as plain text",
    **{
        bytes([0x80, protocol]): "a pickle, which can run code. Save it as JSON lines or Parquet"
        for protocol in range(2, 6)
    },
}
CONTROLS = re.compile("[\x00-\x08\x0e-\x19]")
LEGACY = [f"cp{page}" for page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 874, 932, 949)]
LEGACY += ["koi8_r", "mac_roman", "cp850", "euc_jp", "gb18030", "big5"]
# What Western text does not have: long accented runs, or symbols and capitals inside words.
NOT_WESTERN = re.compile("[À-ÿ]{4}|[a-z][¡-¬¯-³µ-¶¸-¿ƒ†‡ˆ‰‹›˜][a-z]|[a-z][À-ÞŠŒŽŸ]")


@dataclass
class Log:
    """What readers found out on the way."""

    notes: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    def note(self, fact: str) -> None:
        if fact not in self.notes:
            self.notes.append(fact)

    def warn(self, code: str, message: str, placed: object) -> None:
        """One warning for each message, however many files it is about."""
        known = next((notice for notice in self.warnings if notice.message == message), None)
        if known is None:
            self.warnings.append(Notice(code=code, message=message, subjects=[str(placed)]))
        elif len(known.subjects) < 20 and str(placed) not in known.subjects:
            known.subjects.append(str(placed))


def too_long(where: object) -> InputError:
    return InputError(
        f"a line, row or document is over the limit of {MAX_CHARACTERS:,} characters. "
        "Break it up, or save the data as JSON lines",
        where,
    )


def check_expansion(unpacked: int, path: Path) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * path.stat().st_size):
        raise InputError(
            f"unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If that is right, save it uncompressed",
            path,
        )


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The content, unpacked if its first bytes say so. Failures become InputErrors."""
    try:
        with path.open("rb") as raw:
            magic = raw.peek(10)
            stream: Any = raw
            if magic.startswith(b"\x1f\x8b"):
                stream = gzip.GzipFile(fileobj=raw)
            elif re.match(rb"BZh\d1AY&SY", magic):
                stream = bz2.BZ2File(raw)
            elif magic.startswith(b"\xfd7zXZ"):
                stream = lzma.LZMAFile(raw)  # noqa: SIM115 - closed below
            elif magic.startswith(b"\x28\xb5\x2f\xfd"):
                import pyarrow

                stream = pyarrow.CompressedInputStream(raw, "zstd")
            with stream:
                yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or "damaged or cut short"
        raise InputError(f"cannot be read ({cause}). Check it, or copy it again", path) from error


def _chunks(path: Path) -> Iterator[bytes]:
    unpacked = 0
    with open_bytes(path) as stream:
        while chunk := stream.read(CHUNK):
            unpacked += len(chunk)
            check_expansion(unpacked, path)
            yield chunk


class TextFile:
    """A file that has been checked from end to end, and can be read as often as needed."""

    def __init__(self, path: Path, encoding: str | None, log: Log) -> None:
        self.path = path
        start = next(_chunks(path), b"")
        for magic, what in NOT_TEXT.items():
            if start.startswith(magic):
                raise InputError(f"this is {what}", path)
        marked = next((name for bom, name in BOMS.items() if start.startswith(bom)), None)
        self.encoding = marked or (_known(encoding) if encoding else _wide(start) or "utf-8")
        opening = start[:8192].decode(self.encoding, "replace")
        if len(CONTROLS.findall(opening)) > max(1, len(opening) / 100):
            raise InputError("this is a binary file. Give text, JSON, CSV, TSV or Parquet", path)
        line = self._first_undecodable_line()
        if line and not (marked or encoding) and (guess := self._guess()):
            self.encoding = guess
            line = self._first_undecodable_line()
            message = f"A file is not UTF-8, and was read as {guess}. If wrong, give --encoding"
            log.warn("encoding-guessed", message, path)
        if line:
            raise InputError(
                f"line {line} is not valid {self.encoding}. Mend it, or give --encoding",
                path,
                option="encoding",
            )
        log.note(self.encoding)
        with self.open() as stream:
            self.head = stream.read(CHUNK).lstrip("\ufeff")

    def _first_undecodable_line(self) -> int | None:
        decoder, line = codecs.getincrementaldecoder(self.encoding)(), 1
        try:
            for chunk in _chunks(self.path):
                line += decoder.decode(chunk).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            return line + before.count(b"\n")
        return None

    def _guess(self) -> str | None:
        """The legacy encoding, from the lines that have more than ASCII."""
        sample = b""
        for chunk in _chunks(self.path):
            sample += b"\n".join(line for line in chunk.splitlines() if not line.isascii())
            if len(sample) > 100_000:
                break
        as_utf8 = sample.decode("utf-8", "replace")
        bad = as_utf8.count("\ufffd")
        if sum(not character.isascii() for character in as_utf8) - bad >= bad:
            return None  # damaged UTF-8, or a mixture: any one guess would garble the rest
        western = sample.decode("cp1252", "replace")
        odd = len(NOT_WESTERN.findall(western))
        if "\ufffd" not in western and odd <= 0.02 * bad:
            return "cp1252"
        from charset_normalizer import from_bytes

        best = from_bytes(sample, cp_isolation=LEGACY).best()
        return best.encoding if best else None

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """The text, with every kind of line end as \\n."""
        with open_bytes(self.path) as stream:
            yield io.TextIOWrapper(stream, self.encoding)

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            while line := stream.readline(MAX_CHARACTERS + 1):
                if len(line) > MAX_CHARACTERS:
                    raise too_long(self.path)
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


def _wide(start: bytes) -> str | None:
    """UTF-16 without a byte-order mark shows as zeros in every other byte."""
    even, odd = start[0:4096:2].count(0), start[1:4096:2].count(0)
    if max(even, odd) > max(20 * min(even, odd), min(len(start), 4096) / 20):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None
