"""Whether the knowledge is gone or only hidden, and what else was lost."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llm_triage.evidence.kind import Kind, Need
from llm_triage.probes.options import FILES, ProbeOptions

if TYPE_CHECKING:
    from llm_triage.session.request import Selection


def _downloads(asked: Selection, benchmark: str | None) -> list[Need]:
    from llm_triage.data.benchmarks import find_benchmark
    from llm_triage.data.data import hub_data

    specs = [getattr(asked.kinds["knowledge"], name) for name in FILES]
    data = [*hub_data(specs), *find_benchmark(benchmark).facts_data]
    return [Need("data set", one) for one in data]


KIND = Kind(
    name="knowledge",
    position=5,
    help="Say whether the knowledge can still be recovered, and what else was harmed.",
    options=ProbeOptions,
    fields=("knowledge", "harm"),
    implied_by=(*FILES, "effort", "all_probes"),
    aliases={name: name for name in (*FILES, "effort", "all_probes", "inseparable_adapters")},
    warnings=(
        *("few-subjects", "holdout-unlike", "holdout-unused", "prompts-cut", "facts-left-out"),
        *("facts-repeated", "subjects-guessed", "decoys-guessed"),
        *("null-by-relation", "null-partial", "null-missing"),  # in runs of release 2
    ),
    csv="facts.csv",
    downloads=_downloads,
)
