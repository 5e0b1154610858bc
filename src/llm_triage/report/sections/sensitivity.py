"""Whether each class holds when one option changes."""

from __future__ import annotations

from llm_triage.report.blocks import Section
from llm_triage.report.validity import sensitivity_tables
from llm_triage.report.view import View


def build(view: View) -> Section | None:
    tables = view.by_group(sensitivity_tables)
    introduction = (
        "A class that changes with the samples or the seed is not a finding, and one that lies "
        "close to a threshold owes much to where that was set."
    )
    return Section("Sensitivity", [introduction, *tables]) if tables else None
