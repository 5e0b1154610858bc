"""`llm-triage report`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.progress import logger


def run(
    *runs: Path,
    out: Path | None = None,
    color: Annotated[str | None, Parameter(name=("--color", "--colour"))] = None,
    x: Annotated[str | None, Parameter(name="--x")] = None,
    formats: str = "pdf,svg,png,csv,md,tex",
    share: Annotated[bool, Parameter(negative=())] = False,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
) -> None:
    """Join runs into one page, and export figures and tables.

    Example: llm-triage report runs/a runs/b --color method --x lr --out paper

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
    formats
        What to export beside the page, with commas between. html: the page alone.
    share
        Write a copy for outsiders, with no name, path, id or text of yours, to a new folder.
    as_json
        Print the paths of the files as JSON.
    """
    from llm_triage.pipeline.report.write import write_report

    written = write_report(runs, out, color, x, formats, share)
    if as_json:
        print(json.dumps({"page": str(written[0]), "files": list(map(str, written))}, indent=1))
    else:
        print(written[0])
        if len(written) > 1:
            logger.info(f"Wrote {len(written)} files under {written[0].parent}")
