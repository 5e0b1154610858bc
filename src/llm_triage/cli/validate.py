"""`llm-triage validate`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.cli.evidence import keywords_of
from llm_triage.core.progress import logger
from llm_triage.core.settings import Runtime
from llm_triage.data.data import Data
from llm_triage.evidence.shifts.validation import Validating
from llm_triage.render import words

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
    from llm_triage.api import validate
    from llm_triage.evidence.shifts.validation.views import findings
    from llm_triage.render.terminal import print_blocks

    given = keywords_of(data) | keywords_of(options) | keywords_of(runtime)
    validation = validate(model, tokenizer=tokenizer, out=out, **given)
    if json:
        print(validation.model_dump_json(indent=1))
    else:
        print_blocks(findings(validation))
    for notice in validation.warnings:
        logger.warning(words.plain(str(notice)))
    return 0 if validation.passed else NOT_MET
