"""`llm-triage sensitivity`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.cli.evidence import add_to_run, keywords_of
from llm_triage.core.settings import Runtime
from llm_triage.evidence.registry import dotted, select
from llm_triage.evidence.shifts.sensitivity import Varying


def run(
    run: Path,
    /,
    *,
    checkpoint: tuple[str, ...] = (),
    json: Annotated[bool, Parameter(negative=())] = False,
    varying: Annotated[Varying, Parameter(name="*", group="What is changed")] = Varying(),
    runtime: Annotated[Runtime, Parameter(name="*", group="How it is computed")] = Runtime(),
) -> int:
    """See whether a run's classes hold under other samples, seeds, targets and thresholds.

    Example: llm-triage sensitivity runs/a --vary seed,targets

    Args:
        run: The folder of an audit. Its results.json and report.html are added to.
        checkpoint: The name of a checkpoint to try. Default: all.
        json: Print results.json in place of the tables.
    """
    asked = select(dotted("sensitivity", keywords_of(varying)), only=["sensitivity"])
    return add_to_run(run, asked, runtime, checkpoint, json)
