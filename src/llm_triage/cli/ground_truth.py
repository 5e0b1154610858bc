"""`llm-triage ground-truth`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.settings import Runtime
from llm_triage.ground_truth.options import Grid, Recipe
from llm_triage.session.workers import Workers


def run(
    model: str,
    /,
    *,
    out: Path,
    metric: tuple[str, ...] = (),
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
    grid: Annotated[Grid, Parameter(name="*", group="What is built and scored")] = Grid(),
    recipe: Annotated[Recipe, Parameter(name="*", group="Teaching")] = Recipe(),
    runtime: Annotated[Runtime, Parameter(name="*", group="Runtime")] = Runtime(),
) -> int:
    """Build checkpoints whose truth is known, and count how often each measure is wrong.

    It teaches a copy of the model invented facts, hides them in many ways, and treats a twin that
    never saw them likewise. The same command resumes.

    Example: llm-triage ground-truth tiny --out runs/truth

    Args:
        model: A folder, a hub id, or tiny for a small model that is made on the spot.
        out: The folder for the checkpoints, scorecard.json and scorecard.md.
        metric: FILE.py:FUNCTION, your own measure. The file is run. Repeat it for more.
        dry_run: Check the inputs, and print what is left to build, with its time and disk.
        json: Print scorecard.json in place of the tables.
    """
    from llm_triage.ground_truth.run import GroundTruthRun

    sets = (grid, recipe, runtime)
    given = {k: v for options in sets for k, v in options.model_dump(exclude_unset=True).items()}
    planned = GroundTruthRun(model, out, metric, given)
    if dry_run:
        forecast = planned.forecast()
        print(forecast.model_dump_json(indent=1) if json else forecast)
        return 0
    with Workers(together=True).sharing() as workers:
        card = planned.run()
    if not workers.leads:
        return 0
    encoding = sys.stdout.encoding or "utf-8"
    text = card.model_dump_json(indent=1) if json else str(card)
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return int(any(row.errors for row in card.rows))
