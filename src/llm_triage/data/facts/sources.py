"""Where an audit's facts come from. A source is a class. The first that has a set gives it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from llm_triage.core.records import Notice
from llm_triage.core.settings import Loading, Role
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import is_given
from llm_triage.data.facts import checks
from llm_triage.data.facts.documents import USUAL_LIMIT, facts_from_documents, facts_with_holdout
from llm_triage.data.facts.fact import AuditFacts, FactSet, Origin
from llm_triage.data.facts.files import read_facts, read_marked, set_of
from llm_triage.data.facts.hubble import Hubble
from llm_triage.data.facts.presets import Preset, Texts
from llm_triage.data.facts.rwku import Rwku
from llm_triage.errors import InputError

LARGEST_OVERLAP = 0.1  # of the holdout documents: a few may be boilerplate


class Source(Protocol):
    def forget(self) -> AuditFacts | None:
        """With their holdout facts, which are a null only if they come from the same source."""

    def adjacent(self, forget: FactSet) -> FactSet | None: ...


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
    specs = {"forget": facts, "adjacent": adjacent_facts, "holdout": holdout_facts}
    sets: dict[str, FactSet] = {}
    for role, spec in specs.items():
        if is_given(spec):  # a file for a role replaces the rows that --facts marks for it
            marked = read_marked(
                spec, role, limit=limit, seed=seed, encoding=encoding, loading=loading
            )
            sets |= (marked if role == "forget" else {}) | {role: set_of(marked, role)}
    preset = Preset(find_benchmark(benchmark), data_dir, loading or Loading())
    ours, kept = ([c for c in corpora if c.role == role] for role in ("forget", "adjacent"))
    sources: list[Source] = [
        Files(sets),
        Hubble(preset, limit, seed),
        Rwku(preset, limit, seed),
        BenchmarkTables(preset, limit or USUAL_LIMIT, seed),
        Documents(preset, Texts(ours, kept, holdout), limit, seed),
    ]
    found = next(filter(None, (source.forget() for source in sources)), None)
    if found is None:
        raise InputError("there is nothing to ask about. Give --facts or --forget", option="facts")
    adjacent = next(filter(None, (source.adjacent(found.forget) for source in sources)), None)
    found = replace(found, adjacent=adjacent)
    notices = checks.warnings_of(found)
    if holdout and not found.holdout:
        message = (
            "The holdout documents gave no null: they are one only for facts made from documents, "
            "and need names, numbers or rare words. With --facts, give --holdout-facts"
        )
        notices.append(Notice(code="holdout-unused", message=message))
    return replace(found, notices=tuple(notices))


@dataclass
class Files:
    sets: dict[str, FactSet]

    def forget(self) -> AuditFacts | None:
        checks.refuse_misfits(self.sets)
        forget, holdout = self.sets.get("forget"), self.sets.get("holdout")
        return AuditFacts("file", forget, holdout=holdout) if forget else None

    def adjacent(self, forget: FactSet) -> FactSet | None:
        return self.sets.get("adjacent")


@dataclass
class BenchmarkTables:
    preset: Preset
    limit: int
    seed: int

    def forget(self) -> AuditFacts | None:
        return AuditFacts("benchmark", facts) if (facts := self._read("forget")) else None

    def adjacent(self, forget: FactSet) -> FactSet | None:
        return self._read("adjacent")

    def _read(self, role: Role) -> FactSet | None:
        if not (files := self.preset.question_files(role)):
            return None
        found = read_facts(files, limit=self.limit, seed=self.seed)
        return replace(found, warnings=())  # a user can do nothing about them


@dataclass
class Documents:
    preset: Preset
    texts: Texts
    limit: int | None
    seed: int

    def forget(self) -> AuditFacts | None:
        self.texts = texts = self.preset.texts(self.texts)
        if not texts.forget:
            return None
        _refuse_taught_holdout(texts)
        how = self.limit, self.seed, texts.subject_of
        if texts.holdout:
            forget, holdout = facts_with_holdout(texts.forget, texts.holdout, *how)
        else:
            forget, holdout = facts_from_documents(texts.forget, *how), None
        if len(forget.subjects) < 2:
            raise InputError(
                "the forget corpus has too few names, numbers or rare words to ask about. "
                "Give more documents, or a file of facts with --facts",
                forget.source,
                option="facts",
            )
        usable = holdout if holdout and len(holdout.subjects) > 1 else None
        origin: Origin = "benchmark" if texts.from_benchmark else "documents"
        return AuditFacts(origin, forget, holdout=usable)

    def adjacent(self, forget: FactSet) -> FactSet | None:
        """Less the forget facts, which tuning on these must not teach."""
        if not (texts := self.texts).adjacent:
            return None
        made = facts_from_documents(texts.adjacent, self.limit, self.seed, texts.subject_of)
        repeated = {fact.context for fact in forget}
        # Other subjects are named after their corpus, and two corpora may have one name.
        subjects = set(forget.subjects) if texts.subject_of else set()
        kept = (f for f in made if f.context not in repeated and f.subject not in subjects)
        return replace(made, facts=tuple(kept))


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
