"""`llm-triage remove`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.settings import Reading, Runtime
from llm_triage.errors import UnmetError
from llm_triage.removal.options import RemovalOptions


def run(
    model: str,
    /,
    *,
    out: Path,
    facts: tuple[str, ...] = (),
    forget: tuple[str, ...] = (),
    retain: tuple[str, ...] = (),
    adjacent_facts: tuple[str, ...] = (),
    holdout_facts: tuple[str, ...] = (),
    generic: tuple[str, ...] = (),
    tokenizer: str | None = None,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
    options: Annotated[RemovalOptions, Parameter(name="*", group="The search")] = RemovalOptions(),
    reading: Annotated[Reading, Parameter(name="*", group="Reading")] = Reading(),
    runtime: Annotated[Runtime, Parameter(name="*", group="Runtime")] = Runtime(),
) -> int:
    """Remove facts from a model: train, attack the result, and go on until they are not found.

    The exit status is 0 if the final audit passes, and otherwise 3. The same command resumes.

    Example: llm-triage remove MODEL --facts facts.csv --adjacent-facts keep.csv --out removed

    Args:
        model: A folder, a hub id or an adapter.
        out: A new or empty folder, for model/, audit/ and removal.json.
        facts: Facts to remove: a table of prompts or questions, and their answers.
        forget: Documents to remove, or the folder of a deletion request.
        retain: Text to keep, beside what the model writes itself.
        adjacent_facts: Neighbouring facts to keep. Some are held back, to measure harm.
        holdout_facts: Facts that the model was never taught, as the audit's null.
        generic: Text on which to measure general harm. Default: the audit's own.
        tokenizer: Where to find the tokenizer, if the model has none.
        dry_run: Check every input, and print the plan.
        json: Print removal.json in place of the summary.
    """
    from llm_triage.removal.run import Remover

    tables = {"facts": facts, "adjacent_facts": adjacent_facts, "holdout_facts": holdout_facts}
    given = {"forget": forget, "retain": retain, "generic": generic, "tokenizer": tokenizer}
    sets = (options, reading, runtime)
    keywords = {k: v for one in sets for k, v in one.model_dump(exclude_unset=True).items()}
    singly = {
        k: v[0] if isinstance(v, tuple) and len(v) == 1 else v for k, v in (tables | given).items()
    }
    remover = Remover(model, singly, out, keywords)
    outcome = remover.plan() if dry_run else remover.run()
    if remover.workers.leads:
        print(outcome.model_dump_json(indent=1) if json else outcome)
    return 0 if outcome else UnmetError.exit_status
