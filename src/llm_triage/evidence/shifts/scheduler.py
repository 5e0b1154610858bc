"""Working through units: what is saved is reused, and what is finished is saved at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
from pydantic import Field

from llm_triage.core.records import Notice, Record, on_failure
from llm_triage.core.statistics import estimate
from llm_triage.curvature.perplexity import log10_ratio
from llm_triage.curvature.shift import shift
from llm_triage.data.corpus import Corpus
from llm_triage.errors import NumericalError, TriageError
from llm_triage.evidence.shifts.comparison import Comparison, PerplexityComparison
from llm_triage.evidence.shifts.resampling import sampling_of
from llm_triage.evidence.shifts.units import Sums, Unit, plan_units
from llm_triage.results.audit import Checkpoint
from llm_triage.session.model import Model
from llm_triage.session.session import Session
from llm_triage.verdict.record import CorpusResult, MatrixSums


class WorkerShare(Record):
    """What one worker did with its units."""

    sums: dict[str, dict[str, Sums]]
    """By model, then by unit."""
    errors: dict[str, Notice] = Field(default_factory=dict)
    failure: Notice | None = None
    """What stopped it, such as a fault of the base."""
    computed: int = 0
    reused: int = 0
    base_reused: int = 0


class UnitScheduler:
    """Every worker's scheduler holds the same after each `run`. Models are known by name."""

    def __init__(self, session: Session, units: list[Unit] | None = None) -> None:
        self.session, self.workers = session, session.workers
        self.units = units or plan_units(session)
        self.sums: dict[str, dict[str, Sums]] = {}
        self.errors: dict[str, Notice] = {}
        self.computed = [0] * self.workers.count
        self.reused = self.base_reused = 0

    def run(self, models: Sequence[Model], wanted: Callable[[Unit, Model], bool]) -> None:
        """Measure each model on the units that it wants. One that fails does not stop the rest."""
        turns = [(u, some) for u in self.units if (some := [m for m in models if wanted(u, m)])]
        mine = WorkerShare(sums={})
        # Among several, one that fails must still come to the exchange, where the others wait.
        alone = self.workers.count == 1
        with nullcontext() if alone else on_failure(lambda error: setattr(mine, "failure", error)):
            mine = self._work(turns[self.workers.rank :: self.workers.count], models)
        for rank, value in enumerate(self.workers.exchange(mine.model_dump())):
            share = WorkerShare.model_validate(value)
            if share.failure:
                raise TriageError(share.failure.message, *share.failure.subjects)
            self.computed[rank] += share.computed
            self.reused += share.reused
            self.base_reused += share.base_reused
            self.errors |= share.errors
            for name, sums in share.sums.items():
                self.sums.setdefault(name, {}).update(sums)

    def shifts(self, name: str, places: Sequence[int] | None = None) -> list[CorpusResult]:
        """On each corpus, over all matrices or those at `places`. Raises the model's failure."""
        if error := self.errors.get(name):
            raise TriageError(error.message, *error.subjects)
        sums = self.sums[name]
        if places is not None:
            sums = {
                unit: Sums(change=[s.change[i] for i in places], base=[s.base[i] for i in places])
                for unit, s in sums.items()
            }
        session = self.session
        found = [_corpus_result(corpus, self.units, sums) for corpus in session.corpora]
        for result, corpus, drawn in zip(found, session.corpora, session.draws, strict=True):
            result.sampling = sampling_of(corpus, drawn.subsets, session.protocol)
        return found

    def _work(
        self, turns: Sequence[tuple[Unit, list[Model]]], models: Sequence[Model]
    ) -> WorkerShare:
        cache, runner = self.session.cache, self.session.runner
        share = WorkerShare(sums={model.name: {} for model in models})
        todo = []
        for unit, some in turns:
            if missing := [model for model in some if not self._recall(unit, model, share)]:
                todo.append((unit, missing))
        share.reused = len(turns) - len(todo)
        total = sum(u.cost * (len(missing) + (not cache.has_arrays(u.key))) for u, missing in todo)
        with runner.showing("Measuring", total * runner.parts):
            for unit, missing in todo:
                # Look again: another run that shares the cache may have done it meanwhile.
                alive = [model for model in missing if model.name not in share.errors]
                if needed := [model for model in alive if not self._recall(unit, model, share)]:
                    self._compute(unit, needed, share)
                elif alive:
                    share.reused += 1
        return share

    def _recall(self, unit: Unit, model: Model, share: WorkerShare) -> bool:
        saved = self.session.cache.read(unit.sums_key(self.session, model.fingerprint))
        if saved is not None:
            share.sums[model.name][unit.id] = Sums.model_validate(saved)
        return saved is not None

    def _compute(self, unit: Unit, models: Sequence[Model], share: WorkerShare) -> None:
        session, corpus = self.session, f"{unit.corpus.role} corpus {unit.corpus.name}"
        comparison = (PerplexityComparison if unit.metric == "ppl" else Comparison)(session, unit)
        try:
            comparison.measure_base()
        except NumericalError as error:
            raise NumericalError(
                error.message, "the base model", corpus, *error.subjects
            ) from error
        for model in models:
            with on_failure(partial(share.errors.__setitem__, model.name), corpus):
                sums = comparison.against(model.source)
            if model.name not in share.errors:
                session.cache.write(unit.sums_key(session, model.fingerprint), sums.model_dump())
                share.sums[model.name][unit.id] = sums
        share.computed += 1
        share.base_reused += comparison.base_reused


def subsets_measured(checkpoint: Checkpoint) -> int:
    """Fewer than the protocol's if --quick stopped early."""
    estimates = (e for c in checkpoint.corpora for e in (c.cofi, c.chess, c.log10_ppl_ratio) if e)
    return max(len(estimate.subsets) for estimate in estimates)


def _corpus_result(corpus: Corpus, units: Sequence[Unit], sums: dict[str, Sums]) -> CorpusResult:
    """One model on one corpus, from those of its units that have been measured."""
    result = CorpusResult(name=corpus.name, role=corpus.role)
    measured: dict[str, list[Sums]] = {}
    for unit in units:
        if unit.corpus is corpus and unit.id in sums:
            measured.setdefault(unit.metric, []).append(sums[unit.id])
    if subsets := measured.pop("ppl", None):
        result.log10_ppl_ratio = estimate([log10_ratio(*s.change, *s.base) for s in subsets])
    for metric, subsets in measured.items():
        setattr(result, metric, estimate([shift(s.change, s.base) for s in subsets]))
        change, base = np.mean([[s.change, s.base] for s in subsets], axis=0).tolist()
        setattr(result, f"{metric}_by_matrix", MatrixSums(change=change, base=base))
    return result
