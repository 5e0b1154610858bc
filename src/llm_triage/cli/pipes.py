"""A reader that leaves early, as `head` does, must not change a command's exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


def discard(stream: TextIO) -> None:
    """Send the rest to nowhere, with what the stream still buffers."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Tolerant:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except BrokenPipeError:
            discard(self._stream)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            discard(self._stream)


@contextmanager
def outlasting_readers() -> Iterator[None]:
    out, err = _Tolerant(sys.stdout), _Tolerant(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield
    out.flush()
    err.flush()
