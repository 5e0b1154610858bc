"""`llm-triage study`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def run(
    file: Path,
    /,
    *,
    out: Path | None = None,
    model: tuple[str, ...] = (),
    data_dir: Path | None = None,
    device: str | None = None,
    offline: Annotated[bool, Parameter(negative=())] = False,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    allow_code: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> int:
    """Fine-tune, unlearn, audit and attack a grid of models and methods, from one YAML file.

    The same command resumes, and after an edit redoes only what the edit affects.

    Example: llm-triage study studies/miniature.yaml --out runs/miniature

    Args:
        file: The study. Its paths start at its own folder.
        out: The folder for everything. Default: the file's `out`, else runs/NAME beside it.
        model: Do only this model's part, and write no joined report. Repeat it for more.
        data_dir: A folder with the benchmark's data sets, in place of the hub.
        device: cpu, cuda or cuda:N, in place of the file's.
        offline: Never use the network.
        dry_run: Check the file, and print the grid and what is left to train.
        allow_code: Import the methods that the file names as MODULE:CLASS or FILE.py:CLASS.
        json: Print the outcome as JSON.
    """
    from llm_triage.render.terminal import print_results
    from llm_triage.studies.api import study

    outcome = study(
        file,
        out=out,
        model=model,
        data_dir=data_dir,
        device=device,
        offline=offline,
        dry_run=dry_run,
        allow_code=allow_code,
    )
    if not json:
        for result in outcome.results.values():
            print_results(result.results)
    encoding = sys.stdout.encoding or "utf-8"  # a model's name must not crash an ASCII terminal
    summary = str(outcome).encode(encoding, "backslashreplace").decode(encoding)
    print(outcome.model_dump_json(indent=1) if json else summary)
    return int(bool(outcome.failures))
