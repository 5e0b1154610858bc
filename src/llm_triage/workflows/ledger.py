"""Working through units: what is saved is reused, and what is finished is saved at once."""

from __future__ import annotations

from collections.abc import Sequence

from llm_triage.errors import NumericalError, ResourceError, TriageError, first_line
from llm_triage.progress import progress
from llm_triage.results.audit import Checkpoint
from llm_triage.results.fields import Notice, Record
from llm_triage.workflows.comparison import Comparison, PerplexityComparison
from llm_triage.workflows.job import Job
from llm_triage.workflows.runner import Runner
from llm_triage.workflows.units import Sums, Unit
from llm_triage.workflows.workers import Workers


class Share(Record):
    """What one worker did with its units."""

    sums: dict[str, dict[str, Sums]] = {}  # noqa: RUF012 - pydantic copies defaults
    """By checkpoint, then by unit."""
    errors: dict[str, Notice] = {}  # noqa: RUF012
    computed: int = 0
    reused: int = 0
    base_reused: int = 0


class Ledger:
    """Every worker's ledger holds the same after each `run`."""

    def __init__(self, job: Job, workers: Workers) -> None:
        self.job, self.workers, self.runner = job, workers, Runner(job)
        self.sums: dict[str, dict[str, Sums]] = {name: {} for name in job.checkpoints}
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
        job = self.job
        share = Share(sums={checkpoint.name: {} for checkpoint in checkpoints})
        todo = []
        for unit in units:
            missing = [c for c in checkpoints if not self._recall(unit, c, share)]
            share.reused += not missing
            todo += [(unit, missing)] if missing else []
        total = sum(
            unit.cost * (len(missing) + (not job.cache.has_arrays(unit.key)))
            for unit, missing in todo
        )
        quiet = job.request.runtime.quiet or not self.workers.leads
        with progress("Measuring", total * self.runner.parts, quiet) as self.runner.advance:
            for unit, missing in todo:
                # Look again: another run that shares the cache may have done it meanwhile.
                alive = [c for c in missing if c.name not in share.errors]
                if needed := [c for c in alive if not self._recall(unit, c, share)]:
                    self._compute(unit, needed, share)
                elif alive:
                    share.reused += 1
        return share

    def _recall(self, unit: Unit, checkpoint: Checkpoint, share: Share) -> bool:
        saved = self.job.cache.read(unit.sums_key(self.job, checkpoint.fingerprint))
        if saved is not None:
            share.sums[checkpoint.name][unit.id] = Sums.model_validate(saved)
        return saved is not None

    def _compute(self, unit: Unit, checkpoints: Sequence[Checkpoint], share: Share) -> None:
        job, corpus = self.job, f"{unit.corpus.role} corpus {unit.corpus.name}"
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
                sums = comparison.against(job.checkpoints[checkpoint.name])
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
                job.cache.write(unit.sums_key(job, checkpoint.fingerprint), sums.model_dump())
                share.sums[checkpoint.name][unit.id] = sums
        share.computed += 1
        share.base_reused += comparison.base_reused
