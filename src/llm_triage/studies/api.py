"""`llm_triage.study`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from llm_triage.core.settings import reject_unknown, take
from llm_triage.studies.outcome import StudyOutcome
from llm_triage.studies.reader import StudyOptions, read_study


def study(file: str | Path, **options: Any) -> StudyOutcome:
    """Run a study file, or resume it. `options` are those of `llm-triage study`, such as `out`.

    A mistake in the file raises InputError before any training. A run that fails later is listed
    in the outcome's `failures`, and the others go on. `outcome[NAME]` is that model's `Result`.
    """
    reject_unknown(options, StudyOptions)
    given = take(StudyOptions, options)
    read = read_study(file, given)
    from llm_triage.studies.runner import run_study  # after the file's mistakes, as torch is slow

    return run_study(read, read.chosen(given.model), given.dry_run)
