"""`llm-triage study`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.studies.reader import StudyOptions


def run(
    file: Path,
    /,
    *,
    options: Annotated[StudyOptions | None, Parameter(name="*")] = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> int:
    """Fine-tune, unlearn, audit and attack a grid of models and methods, from one YAML file.

    The same command resumes, and after an edit redoes only what the edit affects.

    Example: llm-triage study studies/miniature.yaml --out runs/miniature

    Args:
        file: The study. Its paths start at its own folder.
        json: Print the outcome as JSON.
    """
    from llm_triage.pipeline.report.terminal import print_results
    from llm_triage.studies.api import study

    outcome = study(file, **dict(options or ()))
    if not json:
        for result in outcome.results.values():
            print_results(result.results)
    encoding = sys.stdout.encoding or "utf-8"  # a model's name must not crash an ASCII terminal
    summary = str(outcome).encode(encoding, "backslashreplace").decode(encoding)
    print(outcome.model_dump_json(indent=1) if json else summary)
    return int(bool(outcome.failures))
