"""`report`: one page and its exports, for one run or several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llm_triage.core.files import ensure_writable
from llm_triage.core.progress import logger
from llm_triage.errors import InputError
from llm_triage.pipeline.best import Best, cards, choose
from llm_triage.pipeline.conditions import parse_conditions
from llm_triage.pipeline.reopen import Run
from llm_triage.pipeline.report.export import export, parse_formats
from llm_triage.pipeline.report.share import write_shared
from llm_triage.pipeline.stored import read_run
from llm_triage.render.view import View
from llm_triage.results.io import results_path


@dataclass(frozen=True)
class Report:
    view: View
    files: list[Path]
    """The page first."""
    best: list[Best]
    """For each group, if there were conditions."""


def write_report(
    runs: Sequence[Run | str | Path],
    out: str | Path | None,
    color: str | None,
    x: str | None,
    formats: str | Sequence[str],
    share: bool,
    best_under: str | Sequence[str] = (),
    accept_left_out: bool = False,
    all_figures: bool = False,
) -> Report:
    conditions = parse_conditions(best_under)
    if not runs:
        raise InputError("name at least one run: a folder that `llm-triage audit --out` wrote")
    wanted = parse_formats(formats if isinstance(formats, str) else ",".join(formats))
    distinct: dict[object, Run] = {}
    for run in runs:
        if isinstance(run, Run):
            distinct[id(run.results)] = run
        else:
            path = results_path(run)
            distinct[path.resolve()] = Run(read_run(path), path.parent)
    first, *others = distinct.values()
    view = View([run.results for run in distinct.values()], color, x)
    best = choose(view, conditions, accept_left_out) if conditions else []
    for group, choice in zip(view.groups, best, strict=False):
        group.chosen = choice.checkpoint
    default = Path("shared") if share else None if others else first.folder
    folder = Path(out or default or "report").expanduser()
    ensure_writable(folder)
    if differences := view.differences():
        logger.warning(f"these runs have different protocols: {'; '.join(differences)}")
    if share:  # without the choice, as conditions can hold names
        return Report(view, write_shared(view, folder, wanted, all_figures), best)
    return Report(view, export(view, folder, wanted, cards(best), all_figures), best)
