"""Measuring the shifts again under other samples, seeds, target sets and probe counts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from llm_triage.core.progress import logger
from llm_triage.core.settings import flag
from llm_triage.evidence.measurement import Measurement, warn_on_failure
from llm_triage.evidence.shifts.scheduler import UnitScheduler, subsets_measured
from llm_triage.evidence.shifts.sensitivity import SENSITIVITY, Varying, axes_of
from llm_triage.evidence.shifts.sensitivity.record import ProbeCount, Sensitivity, Variation
from llm_triage.models.targets import find_targets
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model, sound_checkpoints
from llm_triage.session.session import Session
from llm_triage.verdict.record import CorpusResult
from llm_triage.verdict.rule import footprint, role_mean


@dataclass
class Trial:
    """One changed option, and the units that measure it."""

    option: Any
    """samples, seed, targets or probe_count."""
    parts: dict[Any, list[int] | None]
    """Its values, each with the places of its matrices among the session's. None: all of them."""
    scheduler: UnitScheduler

    def __str__(self) -> str:
        return f"{flag(self.option)} {', '.join(map(str, self.parts))}"


class Variations(Measurement):
    def __init__(self, session: Session, options: Varying) -> None:
        self.session, self.options = session, options
        self.axes = axes_of(options, session.protocol, "cofi" in session.protocol.metrics)
        self.trials = list(self._trials())
        self.cost = 3 * sum(unit.cost for trial in self.trials for unit in trial.scheduler.units)

    def on_base(self, base: Model, results: Results) -> None:
        checkpoints = sound_checkpoints(self.session, results)
        subsets = self.session.protocol.subsets
        # As many subsets as --quick took. A run with one used its corpora whole; this may not.
        depths = {c.name: n if (n := subsets_measured(c)) > 1 else subsets for c in checkpoints}
        models = [Model.of(self.session, checkpoint) for checkpoint in checkpoints]
        self.session.placement.clear()
        for trial in self.trials:
            logger.info(f"Trying {trial}")
            trial.scheduler.run(models, lambda unit, model: unit.subset < depths[model.name])
            trial.scheduler.session.placement.clear()

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        """What an earlier call tried stays, unless this one has tried it again."""
        protocol = self.session.protocol
        found = checkpoint.sensitivity = checkpoint.sensitivity or Sensitivity()
        variations = {(one.option, one.value): one for one in found.variations}
        counts = {one.count: one for one in found.probe_counts}
        for trial in self.trials:
            with warn_on_failure(checkpoint.warnings, SENSITIVITY, f"With {trial}, it"):
                for value, places in trial.parts.items():
                    corpora = trial.scheduler.shifts(model.name, places)
                    if trial.option == "probe_count":
                        own = protocol.probe_count
                        counts |= {
                            own: _chess(checkpoint.corpora, own),
                            value: _chess(corpora, value),
                        }
                    else:
                        shifts = dict(footprint(corpora, protocol))
                        variation = Variation(**shifts, option=trial.option, value=value)
                        variations[trial.option, value] = variation
        found.variations = [variations[key] for key in sorted(variations)]
        found.probe_counts = [counts[count] for count in sorted(counts)]

    def _trials(self) -> Iterator[Trial]:
        session, options, protocol = self.session, self.options, self.session.protocol
        if "targets" in self.axes:
            yield from self._target_sets(options.targets or ("attention", "ffn", "all"))
        drawn = max(len(draw.subsets[0]) for draw in session.draws)
        size = protocol.group_size if drawn >= 4 * protocol.group_size else 1  # whole groups
        redraws = {
            "samples": options.samples
            or [math.ceil(drawn / part / size) * size for part in (4, 2)],
            "seed": options.seed or (protocol.seed + 1, protocol.seed + 2),
        }
        for option, values in redraws.items():
            for value in dict.fromkeys(values) if option in self.axes else []:
                other = session.variant((), metrics=("cofi",), **{option: value})
                if other.samples_fingerprint != session.samples_fingerprint:
                    yield Trial(option, {value: None}, UnitScheduler(other))
                else:  # it could not fail
                    logger.warning(
                        f"{flag(option)} {value} draws the run's own samples, so it was not tried"
                    )
        if "probes" in self.axes:  # on the forget corpora alone, as in the paper: CHess is costly
            own = protocol.probe_count
            for count in sorted({*(options.probe_count or (own // 2, 2 * own))} - {0, own}):
                other = session.variant(metrics=("chess",), probe_count=count)
                scheduler = UnitScheduler(other)
                scheduler.units = [unit for unit in scheduler.units if unit.corpus.role == "forget"]
                yield Trial("probe_count", {count: None}, scheduler)

    def _target_sets(self, selections: Sequence[str]) -> Iterator[Trial]:
        """The sums are kept for each matrix, so the run's saved ones serve for any part."""
        session = self.session
        every, own = find_targets(session.base.shape), set(session.matrices)
        sets = {name: {m for m in every if name in ("all", m.kind)} for name in selections}
        sets = {name: found for name, found in sets.items() if found and found != own}
        if not sets:
            logger.warning("there is no target set to try but the run's own")
            return
        within = all(found <= own for found in sets.values())
        other = session.variant(
            metrics=("cofi",), targets=session.protocol.targets if within else "all"
        )
        places: dict[str, list[int] | None] = {
            name: [place for place, matrix in enumerate(other.matrices) if matrix in found]
            for name, found in sets.items()
        }
        yield Trial("targets", places, UnitScheduler(other))


plan = Variations


def _chess(corpora: Sequence[CorpusResult], count: int) -> ProbeCount:
    shifts = [corpus.chess for corpus in corpora if corpus.role == "forget" and corpus.chess]
    return ProbeCount(count=count, forget=role_mean(shifts))
