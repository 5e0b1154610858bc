"""`llm-triage audit`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.cli.evidence import (
    GROUPS,
    EvidenceFlags,
    keywords_of,
    print_forecast,
    print_outcome,
)
from llm_triage.core.settings import ROLES, Protocol, Runtime
from llm_triage.data.data import AuditData
from llm_triage.errors import InputError
from llm_triage.evidence.registry import select
from llm_triage.pipeline.conditions import parse_conditions
from llm_triage.session.request import Request, parse_tags


def run(
    base: str,
    /,
    *checkpoints: str,
    out: Path | None = None,
    tokenizer: str | None = None,
    tag: tuple[str, ...] = (),
    require: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    accept_left_out: Annotated[bool, Parameter(negative=())] = False,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    details: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
    data: Annotated[AuditData, Parameter(name="*", group=GROUPS["corpora"])] = AuditData(),
    protocol: Annotated[Protocol, Parameter(name="*", group=GROUPS["protocol"])] = Protocol(),
    evidence: Annotated[
        EvidenceFlags, Parameter(name="*", group=GROUPS["inputs"])
    ] = EvidenceFlags(),
    runtime: Annotated[Runtime, Parameter(name="*", group=GROUPS["runtime"])] = Runtime(),
) -> int:
    """Compare checkpoints with their base model. --help-all has every option.

    Example: llm-triage audit models/base npo=models/npo --facts facts.csv --out runs/a

    With --forget and --adjacent, or --benchmark, it also measures the shifts and gives the class.

    Args:
        base: The model before unlearning: a folder, or a hub id as OWNER/NAME[/FOLDER][@REVISION].
        checkpoints: Full models or PEFT adapters. NAME=SOURCE names one.
        out: The folder for results.json and report.html.
        tokenizer: The model whose tokenizer to use, if the base has none.
        tag: KEY=VALUE for every checkpoint, or CHECKPOINT:KEY=VALUE. Reports plot by tags.
        require: A condition for exit status 0, as `llm-triage check` takes it.
        accept_left_out: Let conditions pass though parts of the forget set were not read.
        dry_run: Check every input, and print the plan with its time, memory and disk.
        details: Also print each probe, each shift and the rule behind the class.
        json: Print results.json in place of the table.
    """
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
        evidence=select(keywords_of(evidence) | {"retain": data.retain}),
        out=out,
        retain=data.retain,
    )
    if dry_run:
        return print_forecast(request, json)

    from llm_triage.pipeline.audit import run_audit
    from llm_triage.pipeline.measure import failures
    from llm_triage.pipeline.report.terminal import print_results
    from llm_triage.session.workers import Workers

    workers = Workers(together=True)
    done = run_audit(request, workers)
    results = done.results
    if not workers.leads:
        return 0
    if json:
        print(results.model_dump_json(indent=1))
    else:
        print_results(results, out, details, done.told)
    if conditions:
        return print_outcome(results, conditions, json, (), accept_left_out)
    failed = any(checkpoint.status == "failed" for checkpoint in results.checkpoints)
    return int(failed or bool(failures(results, ["knowledge"])))
