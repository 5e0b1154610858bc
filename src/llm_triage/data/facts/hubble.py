"""Hubble's invented biographies as facts. Those in no model's training text are the holdout."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from llm_triage.data.benchmarks import HUBBLE
from llm_triage.data.facts.documents import USUAL_LIMIT
from llm_triage.data.facts.fact import AuditFacts, FactSet
from llm_triage.data.facts.files import read_facts
from llm_triage.data.facts.presets import Preset
from llm_triage.data.rows import read_rows
from llm_triage.data.splits import at_most, files_of
from llm_triage.data.streams import Log
from llm_triage.errors import InputError

WORDINGS = {"birthdate": "was born on", "uuid": "has the unique identifier"}
"""The fields that a name gives no hint of, and how Hubble's own tasks ask for them."""
USUAL_COPIES = ("64", "256")  # of a biography in the perturbed models' training text
Person = list[dict[str, str]]


@dataclass
class Hubble:
    preset: Preset
    limit: int | None
    seed: int

    def forget(self) -> AuditFacts | None:
        preset, people = self.preset, defaultdict(list)
        if preset.benchmark.probes != HUBBLE.probes:
            return None
        for data in HUBBLE.facts_data:
            for file in files_of(data, preset.data_dir, preset.loading, Log()):
                for number, row in enumerate(read_rows(file), 1):
                    try:
                        copies, person = _person(row)
                    except (KeyError, TypeError, ValueError) as error:
                        message = f"row {number} is no biography. Use Hubble's own file"
                        raise InputError(message, file) from error
                    people[copies].append(person)
        wanted, counts = preset.benchmark.targets or USUAL_COPIES, people.keys() - {"0"}
        if not counts >= set(wanted):
            known = ", ".join(sorted(counts, key=int))
            message = f"Hubble has no biographies with so many copies. Choose from {known}"
            raise InputError(message, preset.benchmark.name, option="benchmark")
        forget = self._facts(
            [one for count in wanted for one in people[count]], self.limit or USUAL_LIMIT
        )
        holdout = self._facts(people["0"], len(forget)) if people["0"] else None
        return AuditFacts("benchmark", forget, holdout=holdout)

    def adjacent(self, forget: FactSet) -> None:
        """A standard model saw no biography, and would count as damaged."""

    def _facts(self, people: list[Person], limit: int) -> FactSet:
        chosen = at_most(people, limit // len(WORDINGS), self.seed)
        found = read_facts([row for person in chosen for row in person], seed=self.seed)
        return replace(found, source="Hubble's biographies", warnings=())


def _person(row: Any) -> tuple[str, Person]:
    """Its copies, and its facts: after the biography so far, and after the name alone."""
    meta, text = json.loads(row["meta"]), row["text"]
    name = meta["full_name"].strip()
    return str(int((meta | row)["duplicates"])), [
        {"prompt": text[: text.index(f" {meta[field]}")], "answer": meta[field]}
        | {"paraphrase": f"{name} {wording}", "subject": name, "relation": field}
        for field, wording in WORDINGS.items()
    ]
