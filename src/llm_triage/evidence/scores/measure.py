"""The scores of TOFU and MUSE, for the base, each checkpoint and any reference model."""

from __future__ import annotations

from functools import partial

from llm_triage.core.cache import key_of
from llm_triage.core.records import Notice
from llm_triage.data import splits as data
from llm_triage.data.benchmarks import Splits, find_benchmark
from llm_triage.data.columns import clean
from llm_triage.data.data import is_given
from llm_triage.errors import InputError
from llm_triage.evidence.behaviour.record import Score, Scores
from llm_triage.evidence.scores import muse, tofu
from llm_triage.evidence.scores.suite import Suite, Tables
from llm_triage.inference.generation import rouge_scorer
from llm_triage.inference.prompts import Prompter
from llm_triage.models.sources import Source, open_checkpoint
from llm_triage.pipeline.evidence import Step
from llm_triage.results.audit import Results
from llm_triage.session.asking import Asker, check_samples, excused
from llm_triage.session.session import Session

FAILED = "scores-failed"
OTHER_FORGET_SET = Notice(
    code="scores-other-forget-set",
    message="The benchmark's scores are on its own forget set, which may not be this audit's",
)


def plan(session: Session) -> Step | None:
    request, evidence = session.request, session.request.evidence
    benchmark = find_benchmark(request.benchmark)
    if not evidence.behaviour or not benchmark.suite:
        if evidence.max_questions and not (evidence.behaviour or any(evidence.questions.values())):
            raise InputError(
                "--max-questions has no questions to limit. Add --behaviour", option="max_questions"
            )
        return None
    rouge_scorer()
    prompter = Prompter(session.encoder, session.protocol)
    suite: Suite
    if benchmark.suite == "tofu":
        forget = [document for c in session.corpora if c.role == "forget" for document in c]
        tables = _read(session, benchmark.suite_splits(len(forget)), tofu.COLUMNS)
        asked = {document.turns[0][1] for document in forget if document.turns}
        other = asked != {clean(row["question"]) for row in tables["forget"]}
        suite = tofu.Tofu(_limited(session, tables), prompter)
    else:
        tables = _read(session, benchmark.suite_splits(), muse.COLUMNS)
        other = is_given(request.roles.get("forget"))
        suite = muse.Muse(_limited(session, tables), prompter, session.context)
    notices = check_samples(session, [sample for part in suite.samples.values() for sample in part])
    notices += [OTHER_FORGET_SET] * other
    session.warnings += [notice for notice in notices if notice not in session.warnings]
    given = evidence.reference
    reference = None if given is None else open_checkpoint(given, session.base, request.runtime)
    return partial(_measure, session, suite, prompter, reference)


def _read(session: Session, parts: Splits, columns: dict[str, tuple[str, ...]]) -> Tables:
    request = session.request
    return {
        part: data.read_table(source, columns[part], request.data_dir, request.runtime)
        for part, source in parts.items()
    }


def _limited(session: Session, tables: Tables) -> Tables:
    """The shots of a prompt are no questions, and stay."""
    limit, seed = session.request.evidence.max_questions, session.protocol.seed
    return {
        part: rows if part.endswith("_icl") else data.at_most(rows, limit, seed)
        for part, rows in tables.items()
    }


def _measure(
    session: Session, suite: Suite, prompter: Prompter, reference: Source | None, results: Results
) -> None:
    sound = [checkpoint for checkpoint in results.checkpoints if checkpoint.status == "ok"]
    if not sound:
        return
    asker = Asker(session, prompter, suite.measure, key_of(suite.name, suite.content), suite.cost)
    with (
        excused(results.warnings, FAILED, "The base model could not be scored"),
        asker.asking(f"Scoring {suite.name.upper()}", 1 + len(sound) + bool(reference)) as ask,
    ):
        known, uninformed = ask(session.base, session.base_fingerprint), None
        if reference is not None:
            with excused(results.warnings, FAILED, "The reference model could not be scored"):
                uninformed = ask(reference, session.fingerprint(reference.read()))
        base = suite.scores(known, uninformed)
        ideal = suite.scores(uninformed, uninformed) if uninformed else {}
        for checkpoint in sound:
            with excused(checkpoint.warnings, FAILED, "It could not be scored"):
                raw = ask(session.checkpoints[checkpoint.name], checkpoint.fingerprint)
                checkpoint.scores = Scores(
                    benchmark=suite.name,
                    values={
                        name: Score(base=base[name], checkpoint=value, reference=ideal.get(name))
                        for name, value in suite.scores(raw, uninformed).items()
                    },
                    max_questions=session.request.evidence.max_questions,
                    fingerprint=asker.content,
                )
