"""`llm-triage report`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.progress import logger
from llm_triage.errors import UnmetError


def run(
    *runs: Path,
    out: Path | None = None,
    color: Annotated[str | None, Parameter(name=("--color", "--colour"))] = None,
    x: Annotated[str | None, Parameter(name="--x")] = None,
    best_under: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    accept_left_out: Annotated[bool, Parameter(negative=())] = False,
    formats: str = "pdf,svg,png,csv,md,tex",
    all_figures: Annotated[bool, Parameter(negative=())] = False,
    share: Annotated[bool, Parameter(negative=())] = False,
    details: Annotated[bool, Parameter(negative=())] = False,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
) -> int:
    """Join runs into one page, export figures and tables, and choose a checkpoint.

    Example: llm-triage report runs/a runs/b --best-under harm=none --out paper

    Parameters
    ----------
    runs
        Folders that hold a results.json, or those files.
    out
        Where to write. Default: a lone run's own folder, else ./report, or ./shared for --share.
    color
        Colour the points by this tag, such as method.
    x
        Draw curves along this tag, such as step or lr.
    best_under
        Name the best checkpoint that meets these conditions, which are those of `check`. The exit
        status is 3 if none does.
    accept_left_out
        Let conditions pass though parts of the forget set were not read.
    formats
        What to export beside the page, with commas between. html: the page alone.
    all_figures
        Export each checkpoint's own figures, though there are over 20 checkpoints.
    share
        Write a copy for outsiders, with no name, path, id or text of yours, to a new folder.
    details
        Also print each run's findings, with each probe, each shift and the rule behind the class.
    as_json
        Print the paths of the files, and the choice, as JSON.
    """
    from llm_triage.pipeline.report.terminal import print_choice, print_results
    from llm_triage.pipeline.report.write import write_report

    report = write_report(
        runs, out, color, x, formats, share, best_under, accept_left_out, all_figures
    )
    page = report.files[0]
    if as_json:
        best = {"best": [one.model_dump() for one in report.best]} if report.best else {}
        print(json.dumps({"page": str(page), "files": [*map(str, report.files)]} | best, indent=1))
    else:
        for results in report.view.runs if details else ():
            print_results(results, details=True)
        if report.best:
            print_choice(report.view, report.best)
        print(page)
        if len(report.files) > 1:
            logger.info(f"Wrote {len(report.files)} files under {page.parent}")
    return 0 if all(report.best) else UnmetError.exit_status
