"""The cache: small sums that a resumed run reuses, and base models' q within a size limit.

Entries are written atomically and carry a checksum, so runs can share a cache, and a damaged
entry is simply absent. It holds numbers only, in a folder that its owner alone can read.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
import xxhash
from filelock import FileLock
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from llm_triage.core.files import PARTIAL, atomic, ensure_writable, write_text
from llm_triage.core.settings import Runtime

T = TypeVar("T")
Arrays = dict[str, NDArray[Any]]
KINDS = {"sums": ".json", "base": ".safetensors"}
ABANDONED_AFTER_SECONDS = 3600
DISK_RESERVE = 1 << 30  # left free for results


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def cache_folder(given: Path | None) -> Path:
    folder = given or os.getenv("LLM_TRIAGE_CACHE") or platformdirs.user_cache_dir("llm-triage")
    return Path(folder).expanduser()


class Cache:
    def __init__(self, runtime: Runtime) -> None:
        self.enabled = runtime.cache
        self.folder = cache_folder(runtime.cache_dir)
        self.limit = int(runtime.cache_size)
        self._started = time.time()
        if self.enabled:
            ensure_writable(self.folder, "--cache-dir")

    def read(self, key: str) -> Any | None:
        """A JSON value saved under `key`, if there is a sound one."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._path("sums", key).read_bytes()) if self.enabled else {}
            if stored["checksum"] == key_of(key, stored["value"]):
                return stored["value"]
        return None

    def write(self, key: str, value: object) -> None:
        if self.enabled:
            text = json.dumps({"checksum": key_of(key, value), "value": value})
            write_text(self._prepared("sums", key), text)

    def get(self, key: str, compute: Callable[[], T]) -> T:
        """The JSON value under `key`, computed and saved if there is none."""
        value: T | None = self.read(key)
        if value is None:
            self.write(key, value := compute())
        return value

    def has_arrays(self, key: str) -> bool:
        return self.enabled and self._path("base", key).exists()

    def read_arrays(self, key: str) -> Arrays | None:
        if not self.has_arrays(key):
            return None
        path = self._path("base", key)
        with suppress(OSError, SafetensorError, ValueError, KeyError, TypeError):
            with safe_open(path, "np") as file:
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                checksum = file.metadata()["checksum"]
            if checksum == _checksum(key, arrays):
                os.utime(path)
                return arrays
        path.unlink(missing_ok=True)
        return None

    def write_arrays(self, key: str, arrays: Arrays) -> None:
        """Save them if they fit, at the cost of entries that this run has not used.

        An audit goes round its units in a cycle, so evicting its own entries would write every
        one and never find any again.
        """
        size = sum(array.nbytes for array in arrays.values())
        if not self.enabled or size > self.limit:
            return
        path = self._prepared("base", key)
        with FileLock(path.parent / "lock"):
            if self._make_room(size) and shutil.disk_usage(path.parent).free > size + DISK_RESERVE:
                with atomic(path, durable=False) as temporary:
                    save_file(arrays, temporary, {"checksum": _checksum(key, arrays)})

    def entries(self, kind: str) -> dict[Path, os.stat_result]:
        """Files of one kind, with any that a killed run left half written."""
        found = {}
        for pattern in ("?" * 64 + KINDS[kind], f".*{PARTIAL}", ".tmp*"):
            for path in (self.folder / kind).glob(pattern):
                with suppress(FileNotFoundError):  # another run has just removed it
                    found[path] = path.stat()
        return found

    def _make_room(self, size: int) -> bool:
        entries = self.entries("base")
        for path, status in list(entries.items()):
            if (
                path.name.startswith(".")
                and time.time() - status.st_mtime > ABANDONED_AFTER_SECONDS
            ):
                path.unlink(missing_ok=True)
                del entries[path]
        excess = size + sum(status.st_size for status in entries.values()) - self.limit
        idle = [path for path, status in entries.items() if status.st_mtime < self._started]
        if excess > sum(entries[path].st_size for path in idle):
            return False
        for path in sorted(idle, key=lambda path: entries[path].st_mtime):
            if excess > 0:
                excess -= entries[path].st_size
                path.unlink(missing_ok=True)
        return True

    def _path(self, kind: str, key: str) -> Path:
        return self.folder / kind / f"{key}{KINDS[kind]}"

    def _prepared(self, kind: str, key: str) -> Path:
        for folder in (self.folder, self.folder / kind):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self._path(kind, key)


def _checksum(key: str, arrays: Arrays) -> str:
    digest = xxhash.xxh3_128(key.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view("uint8").data)
    return digest.hexdigest()
