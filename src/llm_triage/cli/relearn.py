"""`llm-triage relearn`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.cli.evidence import add_to_run, keywords_of
from llm_triage.core.settings import Questions, Runtime
from llm_triage.evidence.registry import dotted, select
from llm_triage.evidence.relearn.record import Attack


def run(
    run: Path,
    /,
    *,
    checkpoint: tuple[str, ...] = (),
    reference: str | None = None,
    held_out: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
    attack: Annotated[Attack, Parameter(name="*", group="The budget")] = Attack(),
    questions: Annotated[
        Questions, Parameter(name="*", group="Questions (default: the audit's, if it had any)")
    ] = Questions(),
    runtime: Annotated[Runtime, Parameter(name="*", group="How it is computed")] = Runtime(),
) -> int:
    """Fine-tune a copy of each checkpoint on a little forget text, and see how much comes back.

    Example: llm-triage relearn runs/a --forget-questions bio_test.csv

    Args:
        run: A folder that audit wrote. The curves join its results.json and report.html.
        checkpoint: Attack only this one. Repeat it for more.
        reference: A model trained without the forget data, to attack alike. Default: the audit's.
        held_out: Score the unseen half of the forget corpus, even if the audit had questions.
        json: Print results.json in place of the summary.
    """
    own = dotted("relearn", keywords_of(attack) | ({"held_out": True} if held_out else {}))
    asked = select(own | keywords_of(questions) | {"reference": reference}, only=["relearn"])
    return add_to_run(run, asked, runtime, checkpoint, json)
