"""`validate` on its own: an audit of no checkpoint, or more evidence for a finished run."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import cast

from llm_triage.core.progress import quietly
from llm_triage.core.settings import Protocol, take
from llm_triage.data.data import is_given
from llm_triage.errors import InputError, TriageError
from llm_triage.evidence.shifts.validation import Validating
from llm_triage.evidence.shifts.validation.record import Validation
from llm_triage.pipeline.audit import open_audit
from llm_triage.pipeline.driver import add_evidence, new_results
from llm_triage.pipeline.folder import AuditFolder
from llm_triage.pipeline.measure import failures
from llm_triage.pipeline.reopen import Run, check_inputs, open_run, request_of
from llm_triage.results.io import FILE_NAME, results_path
from llm_triage.session.request import Request
from llm_triage.session.session import Session


def validate_corpora(request: Request) -> Validation:
    """The base may be a run, which names it and the corpora. A run in `out` is added to."""
    out, asked = request.out, request.evidence
    run = open_run(out) if out and (out / FILE_NAME).exists() else None
    if isinstance(request.base, str | Path) and _is_run(Path(request.base).expanduser()):
        others = (request.benchmark, request.data_dir, request.tokenizer, out)
        if any(map(is_given, [*request.roles.values(), *others])):
            message = "is a run, which has its own corpora and folder. Give it alone"
            raise InputError(message, request.base)
        run = open_run(request.base)
        request = request_of(run, asked, request.runtime, chosen=[])
    earlier = run.results if run else None
    audited = earlier.protocol.model_dump() if earlier and earlier.protocol else {}
    protocol = take(Protocol, cast(Validating, asked.kinds["validate"]).over(audited))
    with quietly(request.runtime.quiet):
        session, planned = open_audit(replace(request, protocol=protocol, earlier=earlier))
        if run:
            _check_same(run, session)
        with AuditFolder(request.out) as folder:
            run = run or Run(new_results(session), out)  # a later audit keeps its findings
            run.catch_up(folder.earlier())
            add_evidence(session, planned, run.results, folder)
    for failure in failures(run.results, asked.kinds):
        raise TriageError(failure.message, *failure.subjects)
    return cast(Validation, run.results.validation)


def _is_run(path: Path) -> bool:
    """Trainers may leave a results.json beside a model's weights."""
    is_model = any((path / name).exists() for name in ("config.json", "adapter_config.json"))
    return not is_model and results_path(path).name == FILE_NAME and results_path(path).is_file()


def _check_same(run: Run, session: Session) -> None:
    try:
        check_inputs(run.results, session)
    except InputError as error:
        raise InputError(
            "holds a run on another model or other corpora, or they have changed since. "
            "Name the model and the corpora with another --out",
            run.folder,
            *error.subjects,
        ) from error
