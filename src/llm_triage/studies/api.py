"""`llm_triage.study`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from llm_triage.studies.outcome import StudyOutcome
from llm_triage.studies.reader import read_study


def study(
    file: str | Path,
    *,
    out: str | Path | None = None,
    model: str | Sequence[str] = (),
    data_dir: str | Path | None = None,
    device: str | None = None,
    offline: bool = False,
    dry_run: bool = False,
    allow_code: bool = False,
) -> StudyOutcome:
    """Run a study file, or resume it. The options are those of `llm-triage study`.

    A mistake in the file raises InputError before any training. A run that fails later is listed
    in the outcome's `failures`, and the others go on. `outcome[NAME]` is that model's `Result`.
    """
    read = read_study(file, out, data_dir, device, offline, allow_code)
    from llm_triage.studies.runner import run_study  # after the file's mistakes, as torch is slow

    return run_study(read, read.chosen([model] if isinstance(model, str) else model), dry_run)
