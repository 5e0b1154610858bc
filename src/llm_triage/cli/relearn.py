"""`llm-triage relearn`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.settings import Questions, Runtime
from llm_triage.evidence.relearn.record import Attack


def run(
    run: Path,
    /,
    *,
    checkpoint: tuple[str, ...] = (),
    reference: str | None = None,
    held_out: Annotated[bool, Parameter(negative=())] = False,
    gradient_checkpointing: Annotated[bool, Parameter(negative=())] = False,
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
        gradient_checkpointing: Less memory, for about a third more time.
        json: Print results.json in place of the summary.
    """
    from llm_triage.evidence.relearn.measure import FAILED, relearn
    from llm_triage.render.terminal import print_relearning

    results = relearn(
        run, attack, runtime, checkpoint, questions, held_out, reference, gradient_checkpointing
    )
    chosen = [c for c in results.checkpoints if c.name in checkpoint or not checkpoint]
    if json:
        print(results.model_dump_json(indent=1))
    else:
        print_relearning(results, chosen)
    return int(any(warning.code == FAILED for c in chosen for warning in c.warnings))
