"""`llm-triage check`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def run(
    run: Path,
    /,
    *,
    require: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    accept_left_out: Annotated[bool, Parameter(negative=())] = False,
    checkpoint: tuple[str, ...] = (),
    json: Annotated[bool, Parameter(negative=())] = False,
) -> int:
    """Hold a finished run to conditions. The exit status is 0 if all are met, else 3.

    An uncertain class, a failed checkpoint and evidence that was not measured do not pass.

    Example: llm-triage check runs/a --require class=partially-localized 'documents.survivors<=0'

    Args:
        run: A folder that holds a results.json, or that file.
        require: class=LABEL, knowledge=FINDING, harm=FINDING, or a checkpoint's dotted path in
            results.json, a comparison and a number. Put it in quotes.
        accept_left_out: Let conditions pass though parts of the forget set were not read.
        checkpoint: Check this checkpoint alone. Default: every one must pass.
        json: Print the findings as JSON.
    """
    from llm_triage.pipeline.check import check_results
    from llm_triage.pipeline.conditions import parse_conditions
    from llm_triage.pipeline.report.terminal import print_warnings
    from llm_triage.pipeline.stored import read_run

    conditions = parse_conditions(require)
    results = read_run(run)
    outcome = check_results(results, conditions, checkpoint, accept_left_out)
    print_warnings(results)
    print(outcome.model_dump_json(indent=1) if json else outcome)
    return outcome.exit_status
