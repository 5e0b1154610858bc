"""The scores of TOFU and MUSE, for the base, each checkpoint and any reference model."""

from __future__ import annotations

from functools import partial

from llm_triage.behaviour import data, muse, tofu
from llm_triage.behaviour.generation import rouge_scorer
from llm_triage.behaviour.prompts import Prompter
from llm_triage.behaviour.suite import Suite, Tables
from llm_triage.corpora.columns import clean
from llm_triage.corpora.data import is_given
from llm_triage.corpora.hub import HubData
from llm_triage.errors import InputError
from llm_triage.models.sources import Source, open_checkpoint
from llm_triage.results.audit import Results
from llm_triage.results.behaviour import Score, Scores
from llm_triage.results.fields import Notice
from llm_triage.store.cache import key_of
from llm_triage.workflows.asking import Asker, check_samples, excused
from llm_triage.workflows.evidence import Step
from llm_triage.workflows.job import Job

FAILED = "scores-failed"
OTHER_FORGET_SET = Notice(
    code="scores-other-forget-set",
    message="The benchmark's scores are on its own forget set, which may not be this audit's",
)


def plan(job: Job) -> Step | None:
    request, evidence = job.request, job.request.evidence
    benchmark = data.family(request.benchmark)
    if not evidence.behaviour or benchmark in (None, "wmdp"):
        if evidence.max_questions and not (evidence.behaviour or any(evidence.questions.values())):
            raise InputError("--max-questions has no questions to limit. Add --behaviour")
        return None
    rouge_scorer()
    prompter = Prompter(job.encoder, job.protocol)
    suite: Suite
    if benchmark == "tofu":
        forget = [document for c in job.corpora if c.role == "forget" for document in c]
        tables = _read(job, data.tofu_data(data.TOFU_SPLITS.get(len(forget), "10")), tofu.COLUMNS)
        asked = {document.turns[0][1] for document in forget if document.turns}
        other = asked != {clean(row["question"]) for row in tables["forget"]}
        suite = tofu.Tofu(_limited(job, tables), prompter)
    else:
        tables = _read(job, data.muse_data(str(benchmark)), muse.COLUMNS)
        other = is_given(request.roles.get("forget"))
        suite = muse.Muse(_limited(job, tables), prompter, job.context)
    notices = check_samples(job, [sample for part in suite.samples.values() for sample in part])
    notices += [OTHER_FORGET_SET] * other
    job.warnings += [notice for notice in notices if notice not in job.warnings]
    given = evidence.reference
    reference = None if given is None else open_checkpoint(given, job.base, request.runtime)
    return partial(_measure, job, suite, prompter, reference)


def _read(job: Job, parts: dict[str, HubData], columns: dict[str, tuple[str, ...]]) -> Tables:
    request = job.request
    return {
        part: data.read_table(source, columns[part], request.data_dir, request.runtime)
        for part, source in parts.items()
    }


def _limited(job: Job, tables: Tables) -> Tables:
    """The shots of a prompt are no questions, and stay."""
    limit, seed = job.request.evidence.max_questions, job.protocol.seed
    return {
        part: rows if part.endswith("_icl") else data.at_most(rows, limit, seed)
        for part, rows in tables.items()
    }


def _measure(
    job: Job, suite: Suite, prompter: Prompter, reference: Source | None, results: Results
) -> None:
    sound = [checkpoint for checkpoint in results.checkpoints if checkpoint.status == "ok"]
    if not sound:
        return
    asker = Asker(job, prompter, suite.measure, key_of(suite.name, suite.content), suite.cost)
    with (
        excused(results.warnings, FAILED, "The base model could not be scored"),
        asker.asking(f"Scoring {suite.name.upper()}", 1 + len(sound) + bool(reference)) as ask,
    ):
        known, uninformed = ask(job.base, job.base_fingerprint), None
        if reference is not None:
            with excused(results.warnings, FAILED, "The reference model could not be scored"):
                uninformed = ask(reference, job.fingerprint(reference.read()))
        base = suite.scores(known, uninformed)
        ideal = suite.scores(uninformed, uninformed) if uninformed else {}
        for checkpoint in sound:
            with excused(checkpoint.warnings, FAILED, "It could not be scored"):
                raw = ask(job.checkpoints[checkpoint.name], checkpoint.fingerprint)
                checkpoint.scores = Scores(
                    benchmark=suite.name,
                    values={
                        name: Score(base=base[name], checkpoint=value, reference=ideal.get(name))
                        for name, value in suite.scores(raw, uninformed).items()
                    },
                    max_questions=job.request.evidence.max_questions,
                    fingerprint=asker.content,
                )
