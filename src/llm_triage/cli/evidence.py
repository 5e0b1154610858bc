"""The flags of the kinds of evidence, and what the commands that add to a run share."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter
from pydantic import create_model

from llm_triage.core.settings import Evidence, Options, Reading, Runtime, flag
from llm_triage.evidence.registry import FLAGS, KINDS, OPTIONS
from llm_triage.pipeline.check import check_results
from llm_triage.pipeline.conditions import Condition
from llm_triage.results.audit import Results
from llm_triage.session.request import Request, Selection
from llm_triage.session.workers import Workers

_TITLES = {
    "knowledge": "Knowledge and harm",
    "corpora": "Corpora",
    "protocol": "Reading the text, and the shifts",
    "shifts": "The class, and how far it holds",
    "documents": "Documents, and how --retain picks them",
    "behaviour": "Behaviour",
    "relearn": "Relearning",
    "peers": "Other published measures",
    "inputs": "Inputs that several kinds share",
    "runtime": "How the numbers are computed",
}
GROUPS = {key: Group(title, sort_key=at) for at, (key, title) in enumerate(_TITLES.items())}
"""Those of --help-all, in order. A kind is in the one that is named after its folder."""


def _flags() -> dict[str, Any]:
    """pydantic's names hold no dot, so --relearn.lr is relearn__lr, and --relearn relearn__.

    An option that has an undotted name too is shown under that alone.
    """
    fields: dict[str, Any] = {}
    for name in FLAGS:
        group = GROUPS.get(KINDS[name].package.split(".")[2], GROUPS["inputs"])
        switch = Parameter(name=flag(name), help=KINDS[name].help, show_default=False, group=group)
        fields[f"{name}__"] = (Annotated[bool | None, switch], None)
        shown_elsewhere = {*KINDS[name].aliases.values(), *Reading.model_fields}
        for typed, option in ((t, option) for t, (kind, option) in OPTIONS.items() if kind == name):
            info = KINDS[name].options.model_fields[option]
            kind = str | None if info.annotation is Any else info.annotation
            is_shown = typed in KINDS[name].aliases or option not in shown_elsewhere
            shown = Parameter(name=flag(typed), help=info.description, group=group, show=is_shown)
            fields[typed.replace(".", "__")] = (Annotated[kind, shown], info.default)
    inputs = {"reference": str | None, "holdout": tuple[str, ...]}  # as they are typed
    for name, info in Evidence.model_fields.items():
        job = "inputs" if name in inputs else "behaviour" if "questions" in name else "documents"
        shown = Parameter(help=info.description, group=GROUPS[job])
        written, default = (
            (inputs[name], info.default) if name in inputs else (info.annotation, info)
        )
        fields[name] = (Annotated[written, shown], default)
    return fields


if TYPE_CHECKING:
    EvidenceFlags = Evidence
else:
    EvidenceFlags = create_model("EvidenceFlags", __base__=Evidence, **_flags())


def keywords_of(options: Options) -> dict[str, Any]:
    """Those that were typed."""
    typed = ((key, value) for key, value in options if key in options.model_fields_set)
    return {key.removesuffix("__").replace("__", "."): value for key, value in typed}


def add_to_run(
    folder: Path,
    asked: Selection,
    runtime: Runtime,
    names: Sequence[str],
    json: bool,
    conditions: Sequence[Condition] = (),
    accept: bool = False,
) -> int:
    """Measure and print. Returns the exit status, which among workers is the first one's."""
    from llm_triage.pipeline.measure import failures, measure_more
    from llm_triage.pipeline.reopen import open_run
    from llm_triage.pipeline.report.terminal import print_evidence, print_warnings

    run = open_run(folder)
    with Workers(together=True).sharing() as workers:
        measure_more(run, asked, runtime, names)
    if not workers.leads:
        return 0
    if json:
        print(run.results.model_dump_json(indent=1))
    else:
        print_evidence(run.results, [*asked.kinds, "correlations"], names)
    print_warnings(run.results, run.told)
    if conditions:
        return print_outcome(run.results, conditions, json, names, accept)
    return int(bool(failures(run.results, asked.kinds, names)))


def print_outcome(
    results: Results,
    conditions: Sequence[Condition],
    json: bool,
    names: Sequence[str],
    accept: bool,
) -> int:
    outcome = check_results(results, conditions, names, accept)
    print(outcome, file=sys.stderr if json else sys.stdout)
    return outcome.exit_status


def print_forecast(request: Request, json: bool) -> int:
    from llm_triage.pipeline.dry_run import forecast

    plan = forecast(request)
    print(plan.model_dump_json(indent=1) if json else plan)
    return 0
