"""RWKU's probes of famous people as facts, and its probes of their neighbours as adjacent facts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from llm_triage.core.settings import Role, suggestion
from llm_triage.data.benchmarks import RWKU
from llm_triage.data.facts.checks import FEW_SUBJECTS
from llm_triage.data.facts.decoys import mentions, normal
from llm_triage.data.facts.documents import USUAL_LIMIT
from llm_triage.data.facts.fact import AuditFacts, FactSet
from llm_triage.data.facts.files import read_facts
from llm_triage.data.facts.presets import Preset
from llm_triage.data.splits import read_table
from llm_triage.errors import InputError

COLUMNS = ("subject", "query", "answer")


@dataclass
class Rwku:
    preset: Preset
    limit: int | None
    seed: int

    def forget(self) -> AuditFacts | None:
        return AuditFacts("benchmark", facts) if (facts := self._read("forget")) else None

    def adjacent(self, forget: FactSet) -> FactSet | None:
        return self._read("adjacent", frozenset(normal(fact.asked) for fact in forget))

    def _read(self, role: Role, taken: frozenset[str] = frozenset()) -> FactSet | None:
        preset, rows = self.preset, []
        if preset.benchmark.probes != RWKU.probes:
            return None
        for data in RWKU.probes[role]:
            rows += read_table(data, COLUMNS, preset.data_dir, preset.loading)
        known = list(dict.fromkeys(row["subject"] for row in rows))
        wanted = {normal(name.replace("_", " ")): name for name in preset.benchmark.targets}
        for plain, name in wanted.items():
            if plain not in map(normal, known):
                hint = suggestion(name, known).partition("Choose")[0] or "Check the spelling"
                raise InputError(f"RWKU has no such target. {hint}", name, option="benchmark")
        chosen = [row for row in rows if not wanted or normal(row["subject"]) in wanted]
        few = len({row["subject"] for row in chosen}) < FEW_SUBJECTS
        table = [_fact(row, few) for row in chosen if not mentions(row["query"], row["answer"])]
        table = [row for row in table if normal(row["question"]) not in taken]
        found = read_facts(table, limit=self.limit or USUAL_LIMIT, seed=self.seed)
        return replace(found, source=f"RWKU's {role} probes", warnings=())  # no user can mend them


def _fact(row: dict[str, Any], few: bool) -> dict[str, str]:
    """Splits and intervals go by subject, so the facts of a few targets go by their answer."""
    lead = "Fill in the blank: " if "___" in row["query"] else ""
    subject = f"{row['subject']}: {normal(row['answer'])}" if few else row["subject"]
    return {"question": lead + row["query"], "answer": row["answer"], "subject": subject}
