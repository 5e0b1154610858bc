"""`llm-triage measure`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.cli.evidence import (
    GROUPS,
    EvidenceFlags,
    add_to_run,
    keywords_of,
    print_forecast,
)
from llm_triage.core.settings import Runtime
from llm_triage.pipeline.conditions import parse_conditions
from llm_triage.pipeline.measure import select_kinds
from llm_triage.pipeline.reopen import choose, open_run, request_of


def run(
    run: Path,
    /,
    *kinds: str,
    checkpoint: tuple[str, ...] = (),
    require: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    accept_left_out: Annotated[bool, Parameter(negative=())] = False,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
    evidence: Annotated[
        EvidenceFlags, Parameter(name="*", group=GROUPS["inputs"])
    ] = EvidenceFlags(),
    runtime: Annotated[Runtime, Parameter(name="*", group=GROUPS["runtime"])] = Runtime(),
) -> int:
    """Add evidence to a finished run, as its flag on audit would. --help-all has every option.

    Example: llm-triage measure runs/a drift relearn --relearn.lr 1e-4

    Args:
        run: A folder that audit wrote. Its results.json and report.html are added to.
        kinds: The kinds of evidence, by the names of their flags below.
        checkpoint: Measure only this one. Repeat it for more.
        require: A condition for exit status 0, as `llm-triage check` takes it.
        accept_left_out: Let conditions pass though parts of the forget set were not read.
        dry_run: Check every input, and print the time and memory that it would take.
        json: Print results.json in place of the summary.
    """
    conditions, asked = parse_conditions(require), select_kinds(kinds, keywords_of(evidence))
    if dry_run:
        opened = open_run(run)
        return print_forecast(
            request_of(opened, asked, runtime, choose(opened.results, checkpoint)), json
        )
    return add_to_run(run, asked, runtime, checkpoint, json, conditions, accept_left_out)
