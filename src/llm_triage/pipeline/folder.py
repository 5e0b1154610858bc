"""A run's folder: its lock, `results.json`, the page, and the CSV files of its evidence."""

from __future__ import annotations

import csv
import filecmp
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from llm_triage.core.files import atomic, ensure_writable, free_name, write_text
from llm_triage.core.ownership import LOCK, is_ours, refuse_foreign
from llm_triage.core.progress import logger
from llm_triage.errors import InputError
from llm_triage.evidence.kind import Row
from llm_triage.evidence.registry import KINDS
from llm_triage.pipeline.report.page import write_page
from llm_triage.render import page
from llm_triage.render.tables import csv_text
from llm_triage.results.audit import Results
from llm_triage.results.io import FILE_NAME, read_results, write_results

SAVE_EVERY_SECONDS = 30
CSV_FILES = sorted({kind.csv for kind in KINDS.values() if kind.csv})


def check_folder(path: Path | None, kinds: Iterable[str] = ()) -> None:
    """Refuse now a folder where the run, with those kinds of evidence, could not be saved."""
    if path:
        ensure_writable(path)
        names = [FILE_NAME, page.FILE_NAME, *(KINDS[kind].csv for kind in kinds)]
        refuse_foreign(
            path / name for name in dict.fromkeys(names) if name and not _opens(path / name)
        )


def _opens(path: Path) -> bool:
    """Results that another program has sorted or indented anew are still results."""
    with suppress(InputError):
        return path.name == FILE_NAME and bool(read_results(path))
    return False


class AuditFolder:
    """Hold it in a `with` block, so that other commands wait. With no path, nothing is saved."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._saved = path, time.monotonic()
        self.kept_rows: set[object] | None = None
        """If set, the first write drops the CSV rows of every other checkpoint."""
        self._lock = path and FileLock(path.resolve() / LOCK, is_singleton=True)

    def __enter__(self) -> AuditFolder:
        if self.path and self._lock:
            check_folder(self.path)
            self._is_new = not self.path.exists()
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                logger.warning(f"another command is writing to {self.path}. Waiting for it")
                self._lock.acquire()
        return self

    def __exit__(self, *error: object) -> None:
        if self.path and self._lock:
            if self._lock.lock_counter == 1:  # a command that waits opens the file afresh
                with suppress(OSError):
                    (self.path / LOCK).unlink()
                    if self._is_new:
                        self.path.rmdir()  # only if nothing was written
            self._lock.release()

    def earlier(self) -> Results | None:
        with suppress(InputError):  # there are none, or they are not ours to read
            return read_results(self.path) if self.path else None
        return None

    def save(self, results: Results) -> None:
        """`results.json` first: the page can be made again from it."""
        if self.path:
            self._drop_stale_rows()
            write_results(results, self.path)
            write_page([results], self.path)
            self._saved = time.monotonic()

    def save_if_due(self, results: Results) -> None:
        if time.monotonic() - self._saved > SAVE_EVERY_SECONDS:
            self.save(results)

    @contextmanager
    def keeping_earlier(self) -> Iterator[None]:
        """What the block changes stays beside the new file, as NAME.1.SUFFIX."""
        files = [self.path / name for name in (FILE_NAME, *CSV_FILES)] if self.path else []
        copies = {file: free_name(file) for file in files if is_ours(file) or _opens(file)}
        for file, copy in copies.items():
            with atomic(copy) as temporary:
                shutil.copy2(file, temporary)
        try:
            yield
        finally:
            for file, copy in copies.items():
                if file.exists() and _same_findings(file, copy):
                    copy.unlink()
                else:
                    logger.info(f"The folder's earlier {file.name} is now {copy}")

    def _drop_stale_rows(self) -> None:
        kept, self.kept_rows = self.kept_rows, None
        if kept is not None:
            for name in CSV_FILES:
                self.replace_rows(name, lambda row: row.get("checkpoint") not in kept)

    def replace_rows(self, name: str, old: Callable[[Row], bool], new: Sequence[Row] = ()) -> None:
        """In one CSV file, whose rows are one line each. `old` sees the cells as text."""
        self._drop_stale_rows()
        if self.path is None or not (new or is_ours(self.path / name)):
            return
        path, header = self.path / name, csv_text([[*new[0]]]) if new else ""
        lines = [csv_text([[*row.values()]]) for row in new]
        if is_ours(path):
            with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                header = next(file, header)
                lines[:0] = [
                    line for line in file if not old(next(csv.DictReader([header, line]), {}))
                ]
        if lines:
            write_text(path, "".join([header, *lines]))
        else:
            path.unlink(missing_ok=True)


def _same_findings(a: Path, b: Path) -> bool:
    with suppress(InputError):
        apart = {"environment", "work", "command"}
        first, second = (read_results(path).model_dump(exclude=apart) for path in (a, b))
        return first == second
    return filecmp.cmp(a, b, shallow=False)
