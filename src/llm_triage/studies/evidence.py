"""A study's `evidence:`: the audit's own further evidence, and the commands that add to a run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from llm_triage.core.settings import ROLES, Evidence, Options, Runtime
from llm_triage.evidence.relearn.record import Attack
from llm_triage.pipeline.validity.options import Validating, Varying
from llm_triage.studies.document import Node
from llm_triage.studies.values import (
    Given,
    build,
    corpus_specs,
    fields_of,
    model_source,
    section,
    switch,
)


class Relearning(Attack):
    held_out: bool = False
    """Score the unseen half of the forget corpus, even if the audit had questions."""


COMMANDS: dict[str, type[Options]] = {
    "validate": Validating,
    "relearn": Relearning,
    "sensitivity": Varying,
}
"""In the order that they run."""
KEYS = [*fields_of(Evidence), *COMMANDS]


@dataclass(frozen=True)
class Wanted:
    given: Given
    options: Evidence
    commands: dict[str, Options]

    @property
    def names(self) -> list[str]:
        return [*(name for name in self.given if getattr(self.options, name, None)), *self.commands]


def read_evidence(shared: Node | None, own: Node | None) -> Wanted:
    """A model's `own` lines win over the study's."""
    given = _located(section(shared, KEYS) | section(own, KEYS))
    commands = {}
    for name, kind in COMMANDS.items():
        if name in given and (on := switch(given[name])) is not False:
            embedder = {key: given[key] for key in given.keys() & {"embedder"}}
            options = section(None if on else given[name], kind.model_fields)
            commands[name] = build(kind, embedder | _located(options))
    return Wanted(given, build(Evidence, given), commands)


def run_command(options: Options, folder: Path, runtime: Runtime, checkpointing: bool) -> None:
    """Add to the run in `folder`."""
    from llm_triage.evidence.relearn.measure import relearn
    from llm_triage.evidence.sensitivity.measure import sensitivity
    from llm_triage.evidence.validate.measure import validate

    if isinstance(options, Relearning):
        attack = Attack(**options.model_dump(exclude={"held_out"}))
        relearn(
            folder, attack, runtime, held_out=options.held_out, gradient_checkpointing=checkpointing
        )
    elif isinstance(options, Varying):
        sensitivity(folder, options, runtime)
    elif isinstance(options, Validating):
        validate(folder, {}, options, runtime)


def _located(given: Given) -> Given:
    found = dict(given)
    for name, entry in given.items():
        if name in ("reference", "embedder") and entry.value is not None:
            found[name] = replace(entry, value=model_source(entry))
        elif name in (f"{role}_questions" for role in ROLES) and entry.value is not None:
            specs = [replace(entry, value=spec) for spec in corpus_specs(entry)]
            found[name] = replace(entry, value=specs)
    return found
