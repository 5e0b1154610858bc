"""The sections of `report.html`, and of a result in a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from llm_triage.core.files import write_text
from llm_triage.evidence.registry import parts
from llm_triage.pipeline.report import provenance, verdicts
from llm_triage.render.blocks import Section
from llm_triage.render.html import render
from llm_triage.render.page import FILE_NAME, page_of
from llm_triage.render.view import View
from llm_triage.results.audit import Results


def build_sections(view: View) -> list[Section]:
    """The sections that have something to show."""
    from altair.utils.schemapi import debug_mode

    with debug_mode(False):  # else Altair checks every part against its schema as it is made
        own = [section for sections in parts("views", "sections") for section in sections(view)]
    own.sort(key=lambda section: section.detail)
    return [s for s in (*_opening(view), *own, provenance.build(view)) if s and s.blocks]


def _opening(view: View) -> list[Section]:
    answers = parts("views", "answer")
    first = view.section("Answer", lambda group: [b for answer in answers for b in answer(group)])
    return [*first, *filter(None, [verdicts.build(view)])]


def render_page(runs: Sequence[Results], color: str | None = None, x: str | None = None) -> str:
    view = View(runs, color, x)
    return page_of(view, build_sections(view))


def write_page(runs: Sequence[Results], folder: Path) -> None:
    write_text(folder / FILE_NAME, render_page(runs))


def notebook_html(results: Results) -> str:
    """Static HTML, which needs no script and survives being saved."""
    from llm_triage.evidence.shifts.views import table_section

    view = View([results])
    sections = [*_opening(view), *table_section(view)]
    return render("notebook.html", sections, title=view.title)
