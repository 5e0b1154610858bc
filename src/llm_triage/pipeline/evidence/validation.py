"""An audit keeps what `validate` left in its folder, if model and corpora are still the same."""

from __future__ import annotations

from contextlib import suppress

from llm_triage.errors import InputError
from llm_triage.evidence.validate.checks import attach
from llm_triage.pipeline.evidence import Step
from llm_triage.pipeline.reopen import check_inputs
from llm_triage.results.audit import Results
from llm_triage.results.io import read_results
from llm_triage.session.session import Session


def plan(session: Session) -> Step | None:
    with suppress(InputError):  # there is no earlier run, or it is about something else
        earlier = session.request.out and read_results(session.request.out)
        if isinstance(earlier, Results) and (validation := earlier.validation):
            check_inputs(earlier, session)
            return lambda results: attach(results, validation)
    return None
