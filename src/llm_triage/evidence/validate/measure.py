"""`validate`: is the adjacent corpus really adjacent?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from llm_triage.core.cache import key_of
from llm_triage.core.settings import ROLES, Protocol, Role, Runtime, take
from llm_triage.data.data import is_given
from llm_triage.data.questions import find_sources, question_warnings, read_set
from llm_triage.errors import InputError
from llm_triage.evidence.behaviour import matched
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.summary import summarise
from llm_triage.evidence.validate import checks as partition_checks
from llm_triage.evidence.validate import partition
from llm_triage.inference.batches import tokens
from llm_triage.inference.prompts import Prompter
from llm_triage.models.embedder import Embedder
from llm_triage.pipeline.reopen import Record, check_inputs, open_record, request_of
from llm_triage.pipeline.saving import save_run
from llm_triage.pipeline.validity.options import Validating
from llm_triage.results.audit import Results
from llm_triage.results.io import FILE_NAME, results_path
from llm_triage.results.validity import QuestionHeadroom, Validation
from llm_triage.session.asking import Asker, check_samples, exam_of
from llm_triage.session.request import Request
from llm_triage.session.session import Session, prepare
from llm_triage.session.workers import Workers


def validate(
    model: object,
    roles: Mapping[Role, object],
    options: Validating,
    runtime: Runtime,
    *,
    benchmark: str | None = None,
    data_dir: Path | None = None,
    tokenizer: object = None,
    out: Path | None = None,
) -> Validation:
    """`model` is the base, or a run that names it and the corpora. A run in `out` is added to."""
    request = Request(model, {}, roles, benchmark, data_dir, tokenizer, runtime=runtime, out=out)
    record = open_record(out) if out and (out / FILE_NAME).exists() else None
    if isinstance(model, str | Path) and _is_run(Path(model).expanduser()):
        if any(map(is_given, [*roles.values(), benchmark, data_dir, tokenizer, out])):
            raise InputError("is a run, which has its own corpora and folder. Give it alone", model)
        record = open_record(model)
        request = request_of(record, runtime, chosen=[])
    audited = record.results.protocol if record else None
    chosen = (audited.model_dump() if audited else {}) | options.model_dump(exclude_unset=True)
    protocol = take(
        Protocol, chosen | {"metrics": "cofi", "subsets": 1, "sketch": 1, "quick": False}
    )
    # A job needs a checkpoint. This one is never run.
    session = prepare(replace(request, protocol=protocol, checkpoints={"the base": request.base}))
    if record:
        _check_same(record, session)
    validation = _measure(session, options)
    if record:
        record.update(lambda results: partition_checks.attach(results, validation))
    elif out:
        save_run(_new_run(session, validation), out)
    return validation


def _is_run(path: Path) -> bool:
    """Trainers may leave a results.json beside a model's weights."""
    is_model = any((path / name).exists() for name in ("config.json", "adapter_config.json"))
    return not is_model and results_path(path).name == FILE_NAME and results_path(path).is_file()


def _check_same(record: Record, session: Session) -> None:
    try:
        check_inputs(record.results, session)
    except InputError as error:
        raise InputError(
            "holds a run on another model or other corpora, or they have changed since. "
            "Name the model and the corpora with another --out",
            record.folder,
            *error.subjects,
        ) from error


def _measure(session: Session, options: Validating) -> Validation:
    embedder = Embedder(options.embedder, session.request.runtime)
    questions = _ask(session, options.adjacent_questions) if options.adjacent_questions else None
    surveys = partition.survey(session, embedder)
    forget_documents = sum(len(corpus) for corpus in session.corpora if corpus.role == "forget")
    records = []
    for adjacent in (survey for survey in surveys if survey.corpus.role == "adjacent"):
        found = partition.compare(adjacent, surveys, partition.top_sizes(session))
        forget = [partner.profile for partner in partition.partners(adjacent, surveys)]
        smaller = min(len(adjacent.corpus), forget_documents)
        found.checks = partition_checks.checks(found, adjacent.profile, forget, smaller)
        found.checks += [partition_checks.accuracy_check(questions)] if questions else []
        records.append(found)
    return Validation(
        passed=all(check.outcome != "fail" for found in records for check in found.checks),
        embedder=options.embedder,
        questions=questions,
        adjacent=records,
        corpora=[survey.profile for survey in surveys],
        warnings=session.warnings,
    )


def _ask(session: Session, specs: Sequence[str]) -> QuestionHeadroom:
    given = {role: specs if role == "adjacent" else () for role in ROLES}
    sources = find_sources(given, None, None, session.request.runtime)
    sets = [read_set(source, None, session.protocol.seed) for source in sources]
    prompter = Prompter(session.encoder, session.protocol)
    exam = exam_of(sets, prompter)
    session.warnings += [*question_warnings(sets), *check_samples(session, exam.samples)]
    asker = Asker(session, prompter, exam.marks, key_of(exam.content), tokens(exam.samples))
    with asker.asking("Asking questions", 1) as ask:
        marks = ask(session.base, session.base_fingerprint)
    accuracy = matched.mean(marks, matched.weights([source.name for source in sources]))
    chance, at_chance = matched.guessing(sets, accuracy)
    count = sum(map(len, marks))
    return QuestionHeadroom(questions=count, accuracy=accuracy, chance=chance, at_chance=at_chance)


def _new_run(session: Session, validation: Validation) -> Results:
    """A run with no checkpoint yet. An audit of the same model and corpora keeps its findings."""
    results = summarise(session, [], UnitScheduler(session, Workers(together=False)), 0)
    results.command, results.work, results.warnings = None, None, []
    partition_checks.attach(results, validation)
    return results
