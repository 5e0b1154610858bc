"""`llm-triage classify`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.progress import logger
from llm_triage.core.settings import Thresholds


def run(
    file: Path,
    /,
    *,
    out: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
    thresholds: Annotated[Thresholds | None, Parameter(name="*", group="Thresholds")] = None,
) -> None:
    """Class shifts that were measured elsewhere.

    Example: llm-triage classify shifts.csv --out runs/paper

    Parameters
    ----------
    file
        A table with the columns role and cofi, or a run to class again.
    out
        A folder for results.json and report.html.
    as_json
        Print results.json in place of the table.
    """
    from llm_triage.pipeline.classify import check_destination, classify_file
    from llm_triage.pipeline.folder import AuditFolder
    from llm_triage.pipeline.report.terminal import print_results, print_warnings

    results = classify_file(file, thresholds or Thresholds())
    if out:
        out = out.expanduser()
        with AuditFolder(out) as folder:
            check_destination(results, file, out)
            folder.save(results)
        logger.info(f"Wrote {out / 'report.html'}")
    if as_json:
        print(results.model_dump_json(indent=1))
        print_warnings(results)
    else:
        print_results(results, details=True)
