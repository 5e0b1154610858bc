"""The sections of `report.html`, and of a result in a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llm_triage.core.files import write_text
from llm_triage.evidence.registry import parts
from llm_triage.pipeline.report import provenance, verdicts, warnings
from llm_triage.pipeline.report.main_table import main_table
from llm_triage.render.blocks import Beside, Block, Card, Figure, Fold, Section, walk
from llm_triage.render.html import render
from llm_triage.render.page import FILE_NAME, page_of
from llm_triage.render.view import Group, View
from llm_triage.results.audit import Results

OPEN_ROWS = 40  # of the main table
OPEN_CARDS = 3  # beside the main figure


def build_sections(view: View, choice: Sequence[Block] = ()) -> list[Section]:
    """The sections that have something to show. `choice` is what --best-under found."""
    from altair.utils.schemapi import debug_mode

    with debug_mode(False):  # else Altair checks every part against its schema as it is made
        own = [section for sections in parts("views", "sections") for section in sections(view)]
        opening = _opening(view, choice, drawn=True)
    own.sort(key=lambda section: section.detail)
    found = [s for s in (*opening, *own, provenance.build(view)) if s and s.blocks]
    return found if view.entries else [replace(section, open=True) for section in found]


def _opening(view: View, choice: Sequence[Block], drawn: bool) -> list[Section]:
    def answer(group: Group) -> list[Block]:
        blocks = [block for own in parts("views", "answer") for block in own(group)]
        makers = parts("views", "main_figures") if drawn else []
        if not (figures := [figure for own in makers for figure in own(view, group)]):
            return [*lead, *blocks]
        if sum(isinstance(block, Card) for block in blocks) > OPEN_CARDS:
            blocks = [replace(b, open=False) if isinstance(b, Card) else b for b in blocks]
        return [Beside([*lead, *blocks], figures[0]), *figures[1:]]

    lead, above = (choice, ()) if len(view.groups) == 1 else ((), choice)
    answers = view.by_group(answer)
    if answers and isinstance(answers[0], Fold):  # so that the first screen has one
        answers[0] = replace(answers[0], open=True)
    blocks = [*above, *answers]
    if not has_findings(view):
        return [Section("Answer", blocks, open=True), warnings.section(view)]
    blocks += [] if view.is_probed else verdicts.tally(view)
    table = main_table(view)
    blocks.append(table if len(table.rows) <= OPEN_ROWS else Fold("The main table", [table]))
    return [Section("Answer", blocks, open=True), warnings.section(view), verdicts.build(view)]


def has_findings(view: View) -> bool:
    """Not where `validate` or `deletion` made the run."""
    return not all(entry.checkpoint.deletion for entry in view.entries)


def render_page(runs: Sequence[Results], color: str | None = None, x: str | None = None) -> str:
    view = View(runs, color, x)
    return page_of(view, build_sections(view))


def write_page(runs: Sequence[Results], folder: Path) -> None:
    write_text(folder / FILE_NAME, render_page(runs))


def notebook_html(results: Results) -> str:
    """Static HTML, which needs no script and survives being saved."""
    view = View([results])
    sections = _opening(view, (), drawn=False)
    return render("notebook.html", [s for s in sections if s.open], title=view.title)


def figures_of(view: View) -> list[Figure]:
    blocks = [block for section in build_sections(view) for block in walk(section.blocks)]
    return [block for block in blocks if isinstance(block, Figure)]
