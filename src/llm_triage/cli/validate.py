"""`llm-triage validate`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.settings import ROLES, Runtime
from llm_triage.data.data import Data
from llm_triage.pipeline.validity.options import Validating

NOT_MET = 3


def run(
    model: str,
    /,
    *,
    out: Path | None = None,
    tokenizer: str | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
    data: Annotated[Data, Parameter(name="*", group="Corpora")] = Data(),
    options: Annotated[
        Validating, Parameter(name="*", group="What defines the numbers")
    ] = Validating(),
    runtime: Annotated[Runtime, Parameter(name="*", group="How they are computed")] = Runtime(),
) -> int:
    """Check that the adjacent corpus is adjacent. The exit status is 3 if a check fails.

    Example: llm-triage validate models/base --forget forget.txt --adjacent retain.txt
    --generic wiki.txt

    Args:
        model: The model before unlearning. Or an audit's folder, to check its model and corpora.
        out: A folder for results.json and report.html. A run that is there is added to.
        tokenizer: The model whose tokenizer to use, if this one has none.
        json: Print the findings as JSON.
    """
    from llm_triage.evidence.validate.measure import validate
    from llm_triage.render.terminal import print_validation

    validation = validate(
        model,
        {role: getattr(data, role) for role in ROLES},
        options,
        runtime,
        benchmark=data.benchmark,
        data_dir=data.data_dir,
        tokenizer=tokenizer,
        out=out and out.expanduser(),
    )
    if json:
        print(validation.model_dump_json(indent=1))
    print_validation(validation, warnings_only=json)
    return 0 if validation.passed else NOT_MET
