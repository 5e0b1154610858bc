"""Working through units: what is saved is reused, and what is finished is saved at once."""

from __future__ import annotations

from collections.abc import Sequence

from llm_triage.core.progress import progress
from llm_triage.core.records import Notice, Record
from llm_triage.errors import NumericalError, ResourceError, TriageError, first_line
from llm_triage.evidence.shifts.comparison import Comparison, PerplexityComparison
from llm_triage.evidence.shifts.units import Sums, Unit
from llm_triage.results.audit import Checkpoint
from llm_triage.session.runner import Runner
from llm_triage.session.session import Session
from llm_triage.session.workers import Workers


class Share(Record):
    """What one worker did with its units."""

    sums: dict[str, dict[str, Sums]] = {}  # noqa: RUF012 - pydantic copies defaults
    """By checkpoint, then by unit."""
    errors: dict[str, Notice] = {}  # noqa: RUF012
    computed: int = 0
    reused: int = 0
    base_reused: int = 0


class UnitScheduler:
    """Every worker's ledger holds the same after each `run`."""

    def __init__(self, session: Session, workers: Workers) -> None:
        self.session, self.workers, self.runner = session, workers, Runner(session)
        self.sums: dict[str, dict[str, Sums]] = {name: {} for name in session.checkpoints}
        self.computed = [0] * workers.count
        self.reused = self.base_reused = 0

    def run(self, units: Sequence[Unit], checkpoints: Sequence[Checkpoint]) -> None:
        """Measure `checkpoints` on `units`. One that fails gets its error, and the rest go on."""
        mine = self._work(units[self.workers.rank :: self.workers.count], checkpoints)
        for rank, value in enumerate(self.workers.exchange(mine.model_dump())):
            share = Share.model_validate(value)
            self.computed[rank] += share.computed
            self.reused += share.reused
            self.base_reused += share.base_reused
            for checkpoint in checkpoints:
                self.sums[checkpoint.name] |= share.sums[checkpoint.name]
                if checkpoint.name in share.errors:
                    checkpoint.status, checkpoint.error = "failed", share.errors[checkpoint.name]

    def _work(self, units: Sequence[Unit], checkpoints: Sequence[Checkpoint]) -> Share:
        session = self.session
        share = Share(sums={checkpoint.name: {} for checkpoint in checkpoints})
        todo = []
        for unit in units:
            missing = [c for c in checkpoints if not self._recall(unit, c, share)]
            share.reused += not missing
            todo += [(unit, missing)] if missing else []
        total = sum(
            unit.cost * (len(missing) + (not session.cache.has_arrays(unit.key)))
            for unit, missing in todo
        )
        with progress("Measuring", total * self.runner.parts) as self.runner.advance:
            for unit, missing in todo:
                # Look again: another run that shares the cache may have done it meanwhile.
                alive = [c for c in missing if c.name not in share.errors]
                if needed := [c for c in alive if not self._recall(unit, c, share)]:
                    self._compute(unit, needed, share)
                elif alive:
                    share.reused += 1
        return share

    def _recall(self, unit: Unit, checkpoint: Checkpoint, share: Share) -> bool:
        saved = self.session.cache.read(unit.sums_key(self.session, checkpoint.fingerprint))
        if saved is not None:
            share.sums[checkpoint.name][unit.id] = Sums.model_validate(saved)
        return saved is not None

    def _compute(self, unit: Unit, checkpoints: Sequence[Checkpoint], share: Share) -> None:
        session, corpus = self.session, f"{unit.corpus.role} corpus {unit.corpus.name}"
        comparison = (PerplexityComparison if unit.metric == "ppl" else Comparison)(
            self.runner, unit
        )
        try:
            comparison.measure_base()
        except NumericalError as error:
            raise NumericalError(
                error.message, "the base model", corpus, *error.subjects
            ) from error
        for checkpoint in checkpoints:
            try:
                sums = comparison.against(session.checkpoints[checkpoint.name])
            except ResourceError:
                raise
            except TriageError as error:
                error.subjects.insert(0, corpus)
                share.errors[checkpoint.name] = Notice.of(error)
            except Exception as error:  # the base has just run, so this checkpoint is at fault
                message = f"running it raised {type(error).__name__}"
                subjects = [corpus, first_line(error)]
                share.errors[checkpoint.name] = Notice.of(TriageError(message, *subjects))
            else:
                session.cache.write(
                    unit.sums_key(session, checkpoint.fingerprint), sums.model_dump()
                )
                share.sums[checkpoint.name][unit.id] = sums
        share.computed += 1
        share.base_reused += comparison.base_reused
