"""`llm-triage sensitivity`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.settings import Runtime
from llm_triage.pipeline.validity.options import Varying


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
    from llm_triage.evidence.sensitivity.measure import FAILED, sensitivity
    from llm_triage.render.terminal import print_sensitivity, print_warnings

    results = sensitivity(run, varying, runtime, checkpoint)
    if json:
        print(results.model_dump_json(indent=1))
    else:
        print_sensitivity(results)
    print_warnings(results)
    tried = [c for c in results.checkpoints if c.name in checkpoint or not checkpoint]
    return int(any(notice.code == FAILED for c in tried for notice in c.warnings))
