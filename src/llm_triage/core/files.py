"""Writing files so that a reader sees the old content or the new, never a part."""

from __future__ import annotations

import errno
import filecmp
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from llm_triage.errors import InputError, ResourceError

PARTIAL = ".partial"


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` when the block ends well.

    A file that is not `durable` may be damaged by a power cut, and needs its own checksum.
    """
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with writing(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            if durable:
                with temporary.open("rb+") as written:
                    os.fsync(written.fileno())
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Say so plainly if the disk fills."""
    try:
        yield
    except Exception as error:
        if not is_disk_full(error):
            raise
        cure = "Free some space and run the same command again: finished work is kept"
        raise ResourceError(f"the disk is full. {cure}", folder) from error


def is_disk_full(error: BaseException) -> bool:
    # safetensors wraps the system's error in a class of its own.
    full = (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "errno", None) in full or any(os.strerror(n) in str(error) for n in full)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def write_beside_earlier(path: Path, parts: Iterable[str]) -> None:
    """A file of that name with other content is kept, as NAME.1.SUFFIX."""
    with atomic(path) as temporary:
        with temporary.open("w", encoding="utf-8", newline="") as file:
            file.writelines(parts)
        if path.exists() and not filecmp.cmp(path, temporary, shallow=False):
            path.rename(free_name(path))


def free_name(path: Path) -> Path:
    names = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
    return next(name for name in names if not name.exists())


def ensure_writable(folder: Path, option: str = "--out") -> None:
    """Refuse now a folder that could not be written after hours of work. Creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        with tempfile.TemporaryFile(dir=existing):
            pass
    except OSError as error:
        raise InputError(
            f"cannot write there ({error.strerror}). Give {option} a folder that you can write to",
            folder,
        ) from error
