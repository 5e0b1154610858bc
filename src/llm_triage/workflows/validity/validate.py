"""`validate`: is the adjacent corpus really adjacent?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from llm_triage.behaviour import matched
from llm_triage.behaviour.prompts import Prompter
from llm_triage.behaviour.questions import doubts, find_sources, read_set
from llm_triage.corpora.data import is_given
from llm_triage.errors import InputError
from llm_triage.measures.engine import tokens
from llm_triage.models.embedder import Embedder
from llm_triage.results.audit import Results
from llm_triage.results.io import FILE_NAME, results_path
from llm_triage.results.validity import QuestionHeadroom, Validation
from llm_triage.settings import ROLES, Protocol, Role, Runtime, take
from llm_triage.store.cache import key_of
from llm_triage.workflows.asking import Asker, check_samples, exam_of
from llm_triage.workflows.job import Job, prepare
from llm_triage.workflows.ledger import Ledger
from llm_triage.workflows.reopen import Record, check_inputs, open_record, request_of
from llm_triage.workflows.request import Request
from llm_triage.workflows.saving import save_run
from llm_triage.workflows.summary import summarise
from llm_triage.workflows.validity import partition, partition_checks
from llm_triage.workflows.validity.options import Validating
from llm_triage.workflows.workers import Workers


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
    job = prepare(replace(request, protocol=protocol, checkpoints={"the base": request.base}))
    if record:
        _check_same(record, job)
    validation = _measure(job, options)
    if record:
        record.update(lambda results: partition_checks.attach(results, validation))
    elif out:
        save_run(_new_run(job, validation), out)
    return validation


def _is_run(path: Path) -> bool:
    """Trainers may leave a results.json beside a model's weights."""
    is_model = any((path / name).exists() for name in ("config.json", "adapter_config.json"))
    return not is_model and results_path(path).name == FILE_NAME and results_path(path).is_file()


def _check_same(record: Record, job: Job) -> None:
    try:
        check_inputs(record.results, job)
    except InputError as error:
        raise InputError(
            "holds a run on another model or other corpora, or they have changed since. "
            "Name the model and the corpora with another --out",
            record.folder,
            *error.subjects,
        ) from error


def _measure(job: Job, options: Validating) -> Validation:
    embedder = Embedder(options.embedder, job.request.runtime)
    questions = _ask(job, options.adjacent_questions) if options.adjacent_questions else None
    surveys = partition.survey(job, embedder)
    forget_documents = sum(len(corpus) for corpus in job.corpora if corpus.role == "forget")
    records = []
    for adjacent in (survey for survey in surveys if survey.corpus.role == "adjacent"):
        found = partition.compare(adjacent, surveys, partition.top_sizes(job))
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
        warnings=job.warnings,
    )


def _ask(job: Job, specs: Sequence[str]) -> QuestionHeadroom:
    given = {role: specs if role == "adjacent" else () for role in ROLES}
    sources = find_sources(given, False, None, job.request.runtime)
    sets = [read_set(source, None, job.protocol.seed) for source in sources]
    prompter = Prompter(job.encoder, job.protocol)
    exam = exam_of(sets, prompter)
    job.warnings += [*doubts(sets), *check_samples(job, exam.samples)]
    asker = Asker(job, prompter, exam.marks, key_of(exam.content), tokens(exam.samples))
    with asker.asking("Asking questions", 1) as ask:
        marks = ask(job.base, job.base_fingerprint)
    accuracy = matched.mean(marks, matched.weights([source.name for source in sources]))
    chance, at_chance = matched.guessing(sets, accuracy)
    count = sum(map(len, marks))
    return QuestionHeadroom(questions=count, accuracy=accuracy, chance=chance, at_chance=at_chance)


def _new_run(job: Job, validation: Validation) -> Results:
    """A run with no checkpoint yet. An audit of the same model and corpora keeps its findings."""
    results = summarise(job, [], Ledger(job, Workers(together=False)), 0)
    results.command, results.work, results.warnings = None, None, []
    partition_checks.attach(results, validation)
    return results
