"""The shifts of each checkpoint, role by role."""

from __future__ import annotations

from llm_triage.render.blocks import Section
from llm_triage.render.summary import measured, shift_table
from llm_triage.render.view import View


def build(view: View) -> Section | None:
    tables = view.by_group(lambda group: [shift_table(group)] if measured(group) else [])
    introduction = (
        "CoFi is how far the model's sensitivity to a corpus (its diagonal Fisher) moved from the "
        "base model's, and it alone decides the class. CHess is the same for curvature (the "
        "diagonal Hessian). A perplexity ratio of 1 means that fluency is unchanged."
    )
    return Section("Shifts", [introduction, *tables]) if tables else None
