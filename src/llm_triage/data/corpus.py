"""Documents with random access, in little memory whatever the corpus's size."""

from __future__ import annotations

import hashlib
import json
import tempfile
import threading
import weakref
import zlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.files import is_disk_full
from llm_triage.core.settings import Role
from llm_triage.data.left_out import notices
from llm_triage.data.streams import Log
from llm_triage.errors import InputError, ResourceError

Turns = tuple[tuple[str, str], ...]
LABELS = {"user": "Question", "assistant": "Answer"}
IN_MEMORY_BYTES = 32 << 20


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    text: str
    """For a question or a chat, the plain rendering of its turns."""
    turns: Turns = ()
    """(role, content)."""


def plain(turns: Turns) -> str:
    """A question or chat as a model without a chat template reads it."""
    return "\n".join(f"{LABELS.get(role, role.capitalize())}: {said}" for role, said in turns)


class Corpus:
    """The documents of one source, read once.

    They are kept as UTF-8 in an unnamed temporary file (in memory while it is small), so that
    every format and encoding has random access, and a later edit of the source changes nothing.
    """

    def __init__(
        self,
        documents: Iterable[Document],
        name: str,
        role: Role,
        source: str,
        log: Log | None = None,
    ) -> None:
        self.name, self.role, self.source = name, role, source
        log = log or Log()  # a reader adds to it as `documents` is consumed
        self.notes = log.notes
        self.dialogues = 0  # documents that have turns
        self._store = _Store()
        try:
            self.fingerprint = self._fill(documents)
        except OSError as error:
            if not is_disk_full(error):
                raise
            raise ResourceError(
                "no room for a temporary copy of the corpus. Set TMPDIR to a larger disk", source
            ) from error
        self.left_out = list(log.left_out.values())
        self.warnings = log.warnings + notices(self.left_out)
        if not len(self):
            gaps = "incomplete-rows" in log.left_out
            hint = "Every row lacks its text, question or answer" if gaps else "Give one with text"
            raise InputError(f"the corpus is empty. {hint}", source)

    @classmethod
    def of(cls, documents: Iterable[Document], name: str, role: Role) -> Corpus:
        return cls(documents, name, role, "<memory>")

    def first(self, count: int | None) -> Corpus:
        if count is None or count >= len(self):
            return self
        part = Corpus(islice(self, count), self.name, self.role, self.source)
        part.notes, part.warnings, part.left_out = self.notes, self.warnings, self.left_out
        return part

    def _fill(self, documents: Iterable[Document]) -> str:
        """Write one record a document: its text, then what else it has as JSON."""
        store, digest = self._store, hashlib.sha256()
        for position, document in enumerate(documents):
            record = document.text.encode()
            digest.update(b"%d:%b" % (len(record), record))
            store.keys.append(len(record) << 32 | zlib.crc32(record))
            if document.turns:
                self.dialogues += 1
                digest.update(json.dumps(document.turns).encode())
            if document.turns or document.id != str(position):
                record += json.dumps([document.id, document.turns]).encode()
            store.offsets.append(store.offsets[-1] + store.file.write(record))
        store.file.flush()
        return digest.hexdigest()

    @property
    def keys(self) -> NDArray[np.int64]:
        """[documents] Equal for equal texts, and seldom otherwise: size and checksum."""
        return np.frombuffer(self._store.keys, dtype=np.int64)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """[documents] The bytes of each text in UTF-8."""
        return self.keys >> 32

    def __len__(self) -> int:
        return len(self._store.keys)

    def __getitem__(self, index: int) -> Document:
        index = range(len(self))[index]
        own_id, turns = self.details(index)
        return Document(own_id, self.text_bytes(index).decode(), turns)

    def text_bytes(self, index: int, start: int = 0, end: int | None = None) -> bytes:
        """Part of a document's UTF-8, without reading the rest."""
        size = self._store.keys[index] >> 32
        return self._store.read(index, min(start, size), size if end is None else min(end, size))

    def details(self, index: int) -> tuple[str, Turns]:
        """A document's id and turns, without reading its text."""
        record = self._store.read(index, self._store.keys[index] >> 32)
        own_id, turns = json.loads(record) if record else (str(index), ())
        return own_id, tuple((role, said) for role, said in turns)

    def __iter__(self) -> Iterator[Document]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Corpus({self.name!r}, {self.role}, {len(self)} documents)"


class _Store:
    """The records, shared by a corpus's copies. The file goes with the last of them."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self.offsets, self.keys = array("q", [0]), array("q")
        self._lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def read(self, index: int, start: int, end: int | None = None) -> bytes:
        if end is None:
            end = self.offsets[index + 1] - self.offsets[index]
        with self._lock:
            self.file.seek(self.offsets[index] + start)
            return self.file.read(end - start)

    def __deepcopy__(self, memo: Any) -> _Store:
        return self
