"""Whether each class holds when one option changes."""

from __future__ import annotations

from llm_triage.render.blocks import Section
from llm_triage.render.validity import sensitivity_tables
from llm_triage.render.view import View


def build(view: View) -> Section | None:
    tables = view.by_group(sensitivity_tables)
    introduction = (
        "A class that changes with the samples or the seed is not a finding, and one that lies "
        "close to a threshold owes much to where that was set."
    )
    return Section("Sensitivity", [introduction, *tables]) if tables else None
