"""The folder of a training run: whose it is, how far it got, and its checkpoints.

llm_triage.json    the record: settings, fingerprints of the inputs, tags, warnings
losses.jsonl       one line a step
seen.npz           keyed hashes of the text that was kept or taught
step-N/            the checkpoints of --save-every
.resume            while it is unfinished: the loop's state, as safetensors
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from llm_triage.core.files import PARTIAL, atomic, ensure_writable, write_text, writing
from llm_triage.core.settings import flag
from llm_triage.errors import InputError, NumericalError, TriageError
from llm_triage.models.sources import RECORD
from llm_triage.training.loop import workers
from llm_triage.training.seen import Layers, write_seen
from llm_triage.training.sharding import shard_count
from llm_triage.version import __version__

LOG, STATE, LOCK, STAGING = "losses.jsonl", ".resume", ".lock", f".checkpoint{PARTIAL}"
HINT = "Give another --out, or delete this one"

Save = Callable[[Path], dict[str, Any]]
"""Writes a checkpoint into a folder, and returns what its record should say besides."""


def finished_record(folder: Path) -> dict[str, Any]:
    """A run's record. Empty unless the run is finished, and its files are all there."""
    try:
        record = dict(json.loads((folder / RECORD).read_bytes()))
        whole = record["finished"] and all((folder / name).exists() for name in record["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    return record if whole else {}


@contextmanager
def locked(path: Path, busy: TriageError) -> Iterator[None]:
    """Hold the lock file, or raise `busy` at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path, timeout=0):
            yield
    except Timeout as error:
        raise busy from error


class RunFolder:
    """Refuses, on being made, a folder that holds anything but a run with these `settings`."""

    def __init__(self, path: str | Path, settings: dict[str, Any]) -> None:
        self.path, group = Path(path).expanduser(), workers()
        self._writes = not group or group.is_main_process
        if group and settings["accumulate"] % group.num_processes:
            hint = f"Give --accumulate a multiple of {group.num_processes}"
            raise InputError(f"workers share the batches of a step. {hint}")
        self.record: dict[str, Any] = {
            "schema_version": 1,
            "version": __version__,
            "settings": json.loads(json.dumps(settings)),
        }
        if self.path.is_file():
            raise InputError("is a file. Give --out a folder", self.path)
        self._earlier()
        ensure_writable(self.path)

    def _earlier(self) -> dict[str, Any]:
        """The record of the work that is here already. Empty if there is none."""
        entries = self.path.iterdir() if self.path.exists() else []
        names = {entry.name for entry in entries if not entry.name.endswith(PARTIAL)} - {LOCK}
        if not names:
            return {}
        try:
            found: dict[str, Any] = json.loads((self.path / RECORD).read_bytes())
            before, finished = dict(found["settings"]), found["finished"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            message = "holds files that no training run wrote. Give --out a new or empty folder"
            raise InputError(message, self.path) from error
        if found.get("intermediate"):
            raise InputError(
                "is a step of another run. Give --out a new or empty folder", self.path
            )
        if not finished and names <= {RECORD, LOG}:
            return {}
        now = self.record["settings"]
        if changed := sorted(key for key in before | now if before.get(key) != now.get(key)):
            changed = ["method"] if "method" in changed else changed
            shown = ", ".join(key if key in ("method", "code") else flag(key) for key in changed)
            raise InputError(f"holds a run with other settings ({shown}). {HINT}", self.path)
        return found

    def is_finished(self, inputs: dict[str, str]) -> bool:
        """Whether this very run is done. `inputs` are fingerprints of the model and the text."""
        self.record["inputs"] = inputs
        earlier = self._earlier()
        for name, fingerprint in inputs.items():
            if earlier and earlier.get("inputs", {}).get(name) != fingerprint:
                raise InputError(f"holds a run whose {name} was different. {HINT}", self.path)
        finished = finished_record(self.path)
        self.record = finished or self.record
        return bool(finished)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder. A run that fails with nothing worth keeping leaves it free."""
        if not self._writes:
            yield
            return
        message = "another run is writing there. Wait for it, or give another --out"
        with locked(self.path / LOCK, InputError(message, self.path)):
            try:
                self.is_finished(self.record["inputs"])  # another run may have come first
                for leftover in self.path.glob(f".*{PARTIAL}"):
                    shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
                self._write_record(self.path, {"finished": False})
                yield
            except NumericalError:
                (self.path / STATE).unlink(missing_ok=True)  # resuming would end the same way
                raise
            finally:
                with suppress(OSError):
                    (self.path / LOCK).unlink()

    def write_log(self, rows: Sequence[dict[str, float]], append: bool = False) -> None:
        if self._writes:
            with writing(self.path), (self.path / LOG).open("a" if append else "w") as log:
                log.writelines(json.dumps(row) + "\n" for row in rows)

    def write_state(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        if self._writes:
            packed = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
            with atomic(self.path / STATE) as temporary:
                save_file(packed, temporary, {"facts": json.dumps(facts)})

    def read_state(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        if not (self.path / STATE).exists():
            return None
        try:
            with safe_open(self.path / STATE, "pt") as file:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                if shard_count() == 1:  # else each worker copies only its shards from the file
                    tensors = {name: tensor.clone() for name, tensor in tensors.items()}
                return tensors, json.loads(file.metadata()["facts"])
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            message = "the saved state is damaged. Delete this file to train from the start"
            raise InputError(message, self.path / STATE) from error

    def write_checkpoint(
        self, save: Save, facts: dict[str, Any], seen: Layers, step: int | None = None
    ) -> None:
        """Write step-N, or with no `step` the final checkpoint, which ends the run."""
        if not self._writes:
            return
        staging = self.path / STAGING
        home = self.path if step is None else self.path / f"step-{step}"
        with writing(self.path), ExitStack() as stack:
            stack.callback(shutil.rmtree, staging, ignore_errors=True)
            staging.mkdir()
            facts = facts | save(staging)
            write_seen(staging, seen)
            files = sorted(p.relative_to(staging) for p in staging.rglob("*") if p.is_file())
            # The weights go last, so that nothing can load a checkpoint that is not whole.
            self._write_record(home, facts | {"finished": False})
            for name in sorted(files, key=lambda f: (f.suffix == ".safetensors", -len(f.parts))):
                (home / name).parent.mkdir(exist_ok=True)
                (staging / name).replace(home / name)
        facts |= {"finished": True, "files": [name.as_posix() for name in files]}
        self._write_record(home, facts | {"intermediate": step is not None})
        if step is None:
            (self.path / STATE).unlink(missing_ok=True)

    def _write_record(self, folder: Path, facts: dict[str, Any]) -> None:
        write_text(folder / RECORD, json.dumps(self.record | facts, indent=1) + "\n")
