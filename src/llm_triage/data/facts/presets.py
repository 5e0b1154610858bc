"""What a benchmark's facts are made from.

TOFU's perturbed answers and MUSE's questions exist for the forget set alone, and so have no null.
Their facts are spans of the text instead, which the holdout set gives by the same steps.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llm_triage.core.settings import Loading, Role
from llm_triage.data.benchmarks import Benchmark
from llm_triage.data.corpus import Corpus
from llm_triage.data.data import open_preset
from llm_triage.data.facts.passages import SubjectOf
from llm_triage.data.splits import NoCopyError, files_of
from llm_triage.data.streams import Log


@dataclass(frozen=True)
class Texts:
    forget: Sequence[Corpus]
    adjacent: Sequence[Corpus]
    holdout: Sequence[Corpus]
    subject_of: SubjectOf | None = None
    from_benchmark: bool = False


@dataclass(frozen=True)
class Preset:
    benchmark: Benchmark
    data_dir: Path | None
    loading: Loading

    def question_files(self, role: Role) -> list[Path]:
        flag = "facts" if role == "forget" else f"{role}-facts"
        return [
            file
            for _, data in self.benchmark.questions.get(role, [])
            for file in files_of(data, self.data_dir, self.loading, Log(), flag)
        ]

    def texts(self, given: Texts) -> Texts:
        """The benchmark's holdout is a null only for a forget set that is the benchmark's too."""
        if self.benchmark.rows_a_subject:
            return self._by_rows(given, self.benchmark.rows_a_subject)
        if not self.benchmark.fact_texts or not self._is_own(given.forget, "forget"):
            return given
        own_adjacent = self._is_own(given.adjacent, "adjacent")
        return Texts(
            [self._open("forget")],
            [self._open("adjacent")] if own_adjacent else given.adjacent,
            given.holdout or [self._open("holdout")],
            from_benchmark=True,
        )

    def _by_rows(self, given: Texts, rows: int) -> Texts:
        """TOFU. The forget corpus may be any part of it, in any order."""
        splits = {role: self._open(role) for role in ("forget", "adjacent")}
        authors = {
            document.turns: f"{split.name} author {at // rows + 1}"
            for split in splits.values()
            for at, document in enumerate(split)
        }
        found = [authors.get(document.turns) for corpus in given.forget for document in corpus]
        if found.count(None) > 0.1 * len(found):
            return given
        holdout = given.holdout
        if not holdout:
            holdout = [own := self._open("holdout")]
            authors |= {d.turns: f"{own.name} author {at // rows + 1}" for at, d in enumerate(own)}
        return replace(
            given,
            holdout=holdout,
            subject_of=lambda document: authors.get(document.turns),
            from_benchmark=True,
        )

    def _open(self, role: str) -> Corpus:
        data = self.benchmark.fact_texts[role]
        name = data.config if data.split == "train" else data.split
        return open_preset({str(name): data}, "forget", self.data_dir, self.loading, "facts")[0]

    def _is_own(self, corpora: Sequence[Corpus], role: Role) -> bool:
        sources = set()
        for data in self.benchmark.corpora[role].values():
            sources.add(str(data))
            if self.data_dir is not None:
                try:
                    files = files_of(data, self.data_dir, self.loading, Log())
                except NoCopyError:
                    continue
                sources |= {str(files[0]), str(files[0].parent)}
        return all(corpus.source in sources for corpus in corpora)
