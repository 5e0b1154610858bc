"""A result as a notebook shows it: static HTML, which needs no script and survives being saved."""

from __future__ import annotations

from llm_triage.evidence.shifts import views as shifts
from llm_triage.render.blocks import Section
from llm_triage.render.html import render
from llm_triage.render.sections import verdicts
from llm_triage.render.view import View
from llm_triage.results.audit import Results


def notebook_html(results: Results) -> str:
    view = View([results])
    built: list[Section | None] = [verdicts.build(view), shifts.build(view)]
    return render("notebook.html", [section for section in built if section], title=view.title)
