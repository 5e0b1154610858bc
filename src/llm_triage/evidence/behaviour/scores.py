"""The scores of TOFU and MUSE, for the base, each checkpoint and any reference model."""

from __future__ import annotations

from llm_triage.core.cache import key_of
from llm_triage.core.records import Notice
from llm_triage.core.settings import Options
from llm_triage.data import splits as data
from llm_triage.data.benchmarks import Benchmark, Splits, find_benchmark
from llm_triage.data.cells import clean
from llm_triage.data.data import is_given
from llm_triage.evidence.behaviour import muse, tofu
from llm_triage.evidence.behaviour.record import Score, Scores
from llm_triage.evidence.behaviour.suite import Raw, Suite, Tables
from llm_triage.evidence.measurement import Measurement
from llm_triage.inference.generation import rouge_scorer
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.session import Session

OTHER_FORGET_SET = Notice(
    code="scores-other-forget-set",
    message="The benchmark's scores are on its own forget set, which may not be this audit's",
)


def plan(session: Session, options: Options) -> Measurement | None:
    benchmark = find_benchmark(session.request.benchmark)
    return SuiteScores(session, benchmark) if benchmark.suite else None


class SuiteScores(Measurement):
    uses_reference = True

    def __init__(self, session: Session, benchmark: Benchmark) -> None:
        rouge_scorer()
        self.suite: Suite
        if benchmark.suite == "tofu":
            forget = [document for corpus in session.of_role("forget") for document in corpus]
            tables = _read(session, benchmark.suite_splits(len(forget)), tofu.COLUMNS)
            asked = {document.turns[0][1] for document in forget if document.turns}
            other = asked != {clean(row["question"]) for row in tables["forget"]}
            self.suite = tofu.Tofu(_limited(session, tables), session.prompter)
        else:
            tables = _read(session, benchmark.suite_splits(), muse.COLUMNS)
            other = is_given(session.request.roles.get("forget"))
            self.suite = muse.Muse(_limited(session, tables), session.prompter, session.context)
        cut = session.check_prompts([s for part in self.suite.samples.values() for s in part])
        self.warnings = [*cut, OTHER_FORGET_SET] if other else cut
        self.label, self.cost = f"Scoring {self.suite.name.upper()}", self.suite.cost
        self.content = key_of(self.suite.name, self.suite.content)
        self.limit = session.request.evidence.shared.max_questions
        self.reference: Raw | None = None

    def on_base(self, base: Model, results: Results) -> None:
        self.base = base.score(self.content, self.suite.measure)

    def on_reference(self, reference: Model, results: Results) -> None:
        self.reference = reference.score(self.content, self.suite.measure)

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        own, base, ideal = (
            self.suite.scores(raw, self.reference) if raw else {}
            for raw in (model.score(self.content, self.suite.measure), self.base, self.reference)
        )
        checkpoint.scores = Scores(
            benchmark=self.suite.name,
            values={
                name: Score(base=base[name], checkpoint=value, reference=ideal.get(name))
                for name, value in own.items()
            },
            max_questions=self.limit,
            fingerprint=self.content,
        )


def _read(session: Session, parts: Splits, columns: dict[str, tuple[str, ...]]) -> Tables:
    request = session.request
    return {
        part: data.read_table(source, columns[part], request.data_dir, request.runtime)
        for part, source in parts.items()
    }


def _limited(session: Session, tables: Tables) -> Tables:
    """The shots of a prompt are no questions, and stay."""
    limit, seed = session.request.evidence.shared.max_questions, session.protocol.seed
    return {
        part: rows if part.endswith("_icl") else data.at_most(rows, limit, seed)
        for part, rows in tables.items()
    }
