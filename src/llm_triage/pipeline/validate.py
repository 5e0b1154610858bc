"""`validate` on its own: the checks of the corpora, with or without an audit."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import cast

from llm_triage.core.progress import quietly
from llm_triage.core.settings import Protocol, take
from llm_triage.data.data import is_given
from llm_triage.errors import InputError
from llm_triage.evidence.registry import assess
from llm_triage.evidence.shifts.validation import Validating
from llm_triage.evidence.shifts.validation.measure import PartitionChecks
from llm_triage.evidence.shifts.validation.record import Validation
from llm_triage.pipeline.folder import AuditFolder
from llm_triage.pipeline.reopen import Run, check_inputs, open_run, request_of
from llm_triage.results.io import FILE_NAME, results_path
from llm_triage.session.description import describe
from llm_triage.session.model import Model
from llm_triage.session.request import Request, Selection
from llm_triage.session.session import Session, open_session


def validate_corpora(request: Request, options: Validating) -> Validation:
    """The base may be a run, which names it and the corpora. A run in `out` is added to."""
    out, runtime = request.out, request.runtime
    run = open_run(out) if out and (out / FILE_NAME).exists() else None
    if isinstance(request.base, str | Path) and _is_run(Path(request.base).expanduser()):
        others = [
            *request.roles.values(),
            request.benchmark,
            request.data_dir,
            request.tokenizer,
            out,
        ]
        if any(map(is_given, others)):
            message = "is a run, which has its own corpora and folder. Give it alone"
            raise InputError(message, request.base)
        run = open_run(request.base)
        request = request_of(run, Selection(), runtime, chosen=[])
    audited = run.results.protocol if run else None
    protocol = take(Protocol, options.over(audited.model_dump() if audited else {}))
    with quietly(runtime.quiet):
        session = open_session(replace(request, protocol=protocol))
        if run:
            _check_same(run, session)
        checks = PartitionChecks(session, options)
        with AuditFolder(request.out) as folder:
            if run is None:  # it has no checkpoint yet, and an audit will keep its findings
                run = Run(
                    describe(session).model_copy(update={"command": None, "warnings": []}), out
                )
            run.catch_up(folder.earlier())
            checks.on_base(Model.base(session), run.results)
            assess(run.results)
            folder.save(run.results)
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
