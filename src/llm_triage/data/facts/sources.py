"""The one entry point: it picks the way in for each of the three sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from llm_triage.core.records import Notice
from llm_triage.core.settings import Loading, Role
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import is_given
from llm_triage.data.facts import checks
from llm_triage.data.facts.documents import USUAL_LIMIT, facts_from_documents, facts_with_holdout
from llm_triage.data.facts.fact import AuditFacts, FactSet
from llm_triage.data.facts.files import read_facts
from llm_triage.data.facts.presets import Preset, Texts
from llm_triage.errors import InputError

LARGEST_OVERLAP = 0.1  # of the holdout documents: a few may be boilerplate


def open_facts(
    corpora: Sequence[Corpus],
    holdout: Sequence[Corpus] = (),
    *,
    facts: object = None,
    adjacent_facts: object = None,
    holdout_facts: object = None,
    benchmark: str | None = None,
    data_dir: Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    encoding: str | None = None,
    loading: Loading | None = None,
) -> AuditFacts:
    """Files of facts win over the benchmark's, and those over the documents'.

    `corpora` are the audit's, of every role, and `holdout` those of --holdout. `limit` caps each
    set: by default a file gives all its facts, and any other source 400. Bad input raises
    InputError.
    """
    preset = Preset(find_benchmark(benchmark), data_dir, loading or Loading())
    specs = {"forget": facts, "adjacent": adjacent_facts, "holdout": holdout_facts}
    sets = {
        role: read_facts(spec, limit=limit, seed=seed, encoding=encoding, loading=loading)
        for role, spec in specs.items()
        if is_given(spec)
    }
    _check_files(sets)

    def questions(role: Role) -> FactSet | None:
        if not (files := preset.question_files(role)):
            return None
        found = read_facts(files, limit=limit or USUAL_LIMIT, seed=seed)
        return replace(found, warnings=())  # a user can do nothing about them

    texts = Texts(
        forget=[corpus for corpus in corpora if corpus.role == "forget"],
        adjacent=[corpus for corpus in corpora if corpus.role == "adjacent"],
        holdout=holdout,
    )
    if "forget" in sets:
        found = AuditFacts("file", sets["forget"], holdout=sets.get("holdout"))
    elif asked := questions("forget"):
        found = AuditFacts("benchmark", asked)
    else:
        texts = preset.texts(texts)
        found = _from_texts(texts, limit, seed)

    adjacent = sets.get("adjacent") or questions("adjacent")
    if adjacent is None and texts.adjacent:
        made = facts_from_documents(
            texts.adjacent, limit=limit, seed=seed, subject_of=texts.subject_of
        )
        adjacent = _without_forget(made, found.forget, texts)
    found = replace(found, adjacent=adjacent or None)
    notices = checks.warnings_of(found)
    if holdout and not found.holdout:
        message = (
            "The holdout documents gave no null: they are one only for facts made from documents, "
            "and need names, numbers or rare words. With --facts, give --holdout-facts"
        )
        notices.append(Notice(code="holdout-unused", message=message))
    return replace(found, notices=tuple(notices))


def _check_files(sets: dict[str, FactSet]) -> None:
    if "holdout" in sets and "forget" not in sets:
        raise InputError(
            "--holdout-facts are a null only for facts that are written the same way. "
            "Give --facts too, or give documents with --holdout",
            option="holdout_facts",
        )
    checks.refuse_overlap(sets)
    if "forget" in sets:
        checks.refuse_one_subject(sets["forget"], "facts")
    if "holdout" in sets:
        checks.refuse_one_subject(sets["holdout"], "holdout_facts")
        checks.refuse_unlike(sets["forget"], sets["holdout"])


def _from_texts(texts: Texts, limit: int | None, seed: int) -> AuditFacts:
    if not texts.forget:
        raise InputError("there is nothing to ask about. Give --facts or --forget", option="facts")
    holdout = None
    if texts.holdout:
        _refuse_taught_holdout(texts)
        forget, holdout = facts_with_holdout(
            texts.forget, texts.holdout, limit=limit, seed=seed, subject_of=texts.subject_of
        )
    else:
        forget = facts_from_documents(
            texts.forget, limit=limit, seed=seed, subject_of=texts.subject_of
        )
    if len(forget.subjects) < 2:
        raise InputError(
            "the forget corpus has too few names, numbers or rare words to ask about. "
            "Give more documents, or a file of facts with --facts",
            forget.source,
            option="facts",
        )
    usable = holdout if holdout and len(holdout.subjects) > 1 else None
    return AuditFacts("benchmark" if texts.from_benchmark else "documents", forget, holdout=usable)


def _refuse_taught_holdout(texts: Texts) -> None:
    for role, corpora in (("forget", texts.forget), ("adjacent", texts.adjacent)):
        for held in texts.holdout:
            both = sum(int(np.isin(held.keys, corpus.keys).sum()) for corpus in corpora)
            if both > LARGEST_OVERLAP * len(held):
                raise InputError(
                    f"{both} of the holdout documents are also {role} documents. "
                    "Holdout text must never have been trained on, so remove them",
                    held.source,
                    option="holdout",
                )


def _without_forget(adjacent: FactSet, forget: FactSet, texts: Texts) -> FactSet:
    """Tuning on adjacent facts must not teach the forget facts."""
    repeated = {fact.context for fact in forget}
    # Other subjects are named after their corpus, and two corpora may have one name.
    subjects = set(forget.subjects) if texts.subject_of else set()
    kept = (f for f in adjacent if f.context not in repeated and f.subject not in subjects)
    return replace(adjacent, facts=tuple(kept))
