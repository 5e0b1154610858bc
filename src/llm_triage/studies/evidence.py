"""A study's `evidence:`: any kind by its name, with its options under it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from llm_triage.core.settings import Evidence
from llm_triage.evidence.registry import FLAGS, KEYWORDS, KINDS, OPTIONS, select
from llm_triage.session.request import Selection
from llm_triage.studies.document import Node
from llm_triage.studies.values import (
    Given,
    build,
    corpus_specs,
    keywords,
    model_source,
    section,
    switch,
)

KEYS = KEYWORDS


@dataclass(frozen=True)
class Wanted:
    given: Given
    asked: Selection

    @property
    def names(self) -> list[str]:
        return [name for name, value in self.asked.given.items() if value and "." not in name]


def read_evidence(shared: Node | None, own: Node | None) -> Wanted:
    """A model's `own` lines win over the study's."""
    given = _located(section(shared, KEYS) | section(own, KEYS))
    found = {name: value for name, value in build(Evidence, given) if name in given}
    for name, node in given.items():
        if name in OPTIONS:
            kind, option = OPTIONS[name]
            found[name] = getattr(build(KINDS[kind].options, {option: node}), option)
        elif name in FLAGS and (on := switch(node)) is not None:
            found[name] = on
        elif name in FLAGS:
            options = KINDS[name].options
            found[name] = keywords(_located(section(node, options.model_fields)), options)
    return Wanted(given, select(found))


def _located(given: Given) -> Given:
    found = dict(given)
    for name, entry in given.items():
        if name in ("reference", "embedder") and entry.value is not None:
            found[name] = replace(entry, value=model_source(entry))
        elif name.endswith("facts") and not name.endswith("max_facts") and entry.value is not None:
            if len(tables := corpus_specs(entry)) != 1:
                raise entry.fault("this takes one table. Give a folder or a glob for several")
            found[name] = replace(entry, value=tables[0])
        elif (
            (name == "holdout" or name.endswith("_questions"))
            and name != "max_questions"
            and entry.value is not None
        ):
            specs = [replace(entry, value=spec) for spec in corpus_specs(entry)]
            found[name] = replace(entry, value=specs)
    return found
