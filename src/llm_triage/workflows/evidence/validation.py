"""An audit keeps what `validate` left in its folder, if model and corpora are still the same."""

from __future__ import annotations

from contextlib import suppress

from llm_triage.errors import InputError
from llm_triage.results.audit import Results
from llm_triage.results.io import read_results
from llm_triage.workflows.evidence import Step
from llm_triage.workflows.job import Job
from llm_triage.workflows.reopen import check_inputs
from llm_triage.workflows.validity.partition_checks import attach


def plan(job: Job) -> Step | None:
    with suppress(InputError):  # there is no earlier run, or it is about something else
        earlier = job.request.out and read_results(job.request.out)
        if isinstance(earlier, Results) and (validation := earlier.validation):
            check_inputs(earlier, job)
            return lambda results: attach(results, validation)
    return None
