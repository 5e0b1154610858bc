from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.settings import ROLES, Evidence, Protocol, Runtime
from llm_triage.data.data import AuditData
from llm_triage.errors import InputError


def run(
    base: str,
    /,
    *checkpoints: str,
    out: Path | None = None,
    tokenizer: str | None = None,
    tag: tuple[str, ...] = (),
    require: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
    data: Annotated[AuditData, Parameter(name="*", group="Corpora")] = AuditData(),
    protocol: Annotated[
        Protocol, Parameter(name="*", group="What defines the numbers")
    ] = Protocol(),
    evidence: Annotated[Evidence, Parameter(name="*", group="Further evidence")] = Evidence(),
    runtime: Annotated[Runtime, Parameter(name="*", group="How they are computed")] = Runtime(),
) -> int:
    """Compare checkpoints with their base model, and class each one.

    Example: llm-triage audit models/base npo=models/npo --forget forget.txt
    --adjacent retain.txt --generic wiki.txt --out runs/a

    Args:
        base: The model before unlearning: a folder, or a hub id as OWNER/NAME[/FOLDER][@REVISION].
        checkpoints: Full models or PEFT adapters. NAME=SOURCE names one.
        out: The folder for results.json and report.html.
        tokenizer: The model whose tokenizer to use, if the base has none.
        tag: KEY=VALUE for every checkpoint, or CHECKPOINT:KEY=VALUE. Reports plot by tags.
        require: A condition for exit status 0, as `llm-triage check` takes it.
        dry_run: Check every input, and print the plan with its time, memory and disk.
        json: Print results.json in place of the table.
    """
    from llm_triage.pipeline.check import check
    from llm_triage.pipeline.conditions import parse_conditions
    from llm_triage.session.request import Request, parse_tags

    conditions = parse_conditions(require)
    if out is None and not dry_run:
        raise InputError("there is nowhere to save the results. Give --out DIR")
    request = Request(
        base,
        checkpoints,
        {role: getattr(data, role) for role in ROLES},
        benchmark=data.benchmark,
        data_dir=data.data_dir,
        tokenizer=tokenizer,
        tags=parse_tags(tag),
        protocol=protocol,
        runtime=runtime,
        evidence=evidence,
        out=out,
        retain=data.retain,
        holdout=data.holdout,
    )
    if dry_run:
        from llm_triage.pipeline.dry_run import forecast

        plan = forecast(request)
        print(plan.model_dump_json(indent=1) if json else plan)
        return 0

    from llm_triage.pipeline.audit import run_audit
    from llm_triage.render.terminal import print_results
    from llm_triage.session.workers import Workers

    workers = Workers(together=True)
    results = run_audit(request, workers)
    if not workers.leads:
        return 0
    if json:
        print(results.model_dump_json(indent=1))
    else:
        print_results(results)
    if conditions:
        outcome = check(results, conditions)
        print(outcome, file=sys.stderr if json else sys.stdout)
        return outcome.exit_status
    return int(any(checkpoint.status == "failed" for checkpoint in results.checkpoints))
