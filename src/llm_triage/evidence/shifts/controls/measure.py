"""All controls go through the units together, so the base's q is needed only once more."""

from __future__ import annotations

from collections.abc import Sequence

from llm_triage.core.progress import logger
from llm_triage.core.records import Notice, add_new
from llm_triage.core.settings import ROLES
from llm_triage.errors import InputError
from llm_triage.evidence.measurement import Measurement, warn_on_failure
from llm_triage.evidence.shifts.controls import KIND, ControlOptions
from llm_triage.evidence.shifts.controls.assess import against_random
from llm_triage.evidence.shifts.controls.record import Controls, Floor
from llm_triage.evidence.shifts.scheduler import UnitScheduler, subsets_measured
from llm_triage.evidence.shifts.units import Unit
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.inspection import inspect
from llm_triage.session.model import Model, sound_checkpoints
from llm_triage.session.nulls import floor_model, random_model
from llm_triage.session.session import Session
from llm_triage.verdict.record import ByRole, CorpusResult
from llm_triage.verdict.rule import footprint, role_estimate

NO_RANDOM_CONTROL = Notice(
    code="no-random-control",
    message="It has no random control, as a prompt is not an update of the weights",
)


def plan(session: Session, options: ControlOptions) -> Measurement | None:
    asked = session.request.evidence
    nulls = "controls" in asked.named
    if "cofi" in session.protocol.metrics:
        return ControlShifts(session, options.draws if nulls else 0)
    if nulls or len(asked.kinds) == 1:  # else the reference is there for another kind
        raise InputError("--controls and --reference compare CoFi shifts. Add cofi to --metrics")
    return None


class ControlShifts(Measurement):
    def __init__(self, session: Session, draws: int) -> None:
        """With no `draws`, the reference alone is measured."""
        self.session, self.draws, self.scheduler = session, draws, UnitScheduler(session)
        self.uses_reference = session.request.evidence.shared.reference is not None
        self.record = _inspect_reference(session) if self.uses_reference else None
        self.randoms: dict[str, list[Model]] = {}

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        units = self.scheduler.units
        cofi = sum(unit.cost for unit in units if unit.metric == "cofi")
        shared = sum(unit.cost for unit in units) * (bool(self.draws) + reference)
        return 3 * (shared + checkpoints * self.draws * cofi)

    def on_base(self, base: Model, results: Results) -> None:
        session, checkpoints = self.session, sound_checkpoints(self.session, results)
        floor = floor_model(session) if self.draws else None
        models = [*filter(None, (floor, Model.reference(session) if self.record else None))]
        deepest = max(map(subsets_measured, checkpoints))
        depths: dict[str, int] = {}
        for checkpoint in filter(_moved, checkpoints):
            drawn = (random_model(Model.of(session, checkpoint), n) for n in range(self.draws))
            self.randoms[checkpoint.name] = own = [*filter(None, drawn)]
            depths |= {model.name: subsets_measured(checkpoint) for model in own}
            models += own

        def wanted(unit: Unit, model: Model) -> bool:
            """Random updates see CoFi alone, on as many subsets as their checkpoint did."""
            if model.name in depths:
                return unit.metric == "cofi" and unit.subset < depths[model.name]
            return unit.subset < deepest

        logger.info(f"Controls: {len(models)} more model(s) to measure")
        self.scheduler.run(models, wanted)
        if floor:
            with warn_on_failure(results.warnings, KIND, "The numerical floor"):
                corpora = self.scheduler.shifts(floor.name)
                others = {name: _by_role(corpora, name) for name in ("chess", "log10_ppl_ratio")}
                results.floor = Floor(**dict(footprint(corpora, session.protocol)), **others)

    def on_reference(self, reference: Model, results: Results) -> None:
        if self.record:
            self.record.corpora = self.scheduler.shifts(reference.name)
            results.reference = self.record

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        controls = checkpoint.controls = checkpoint.controls or Controls()
        if self.draws and random_model(model) is None:
            add_new(checkpoint.warnings, [NO_RANDOM_CONTROL])
        shifts = [self.scheduler.shifts(one.name) for one in self.randoms.get(model.name, [])]
        if shifts and checkpoint.verdict:
            draws = [footprint(corpora, self.session.protocol) for corpora in shifts]
            controls.random = against_random(checkpoint.verdict, draws)


def _inspect_reference(session: Session) -> Checkpoint | None:
    if (source := session.reference) is None:
        return None
    record = inspect(session, "reference", source)
    if record.error:
        raise InputError(record.error.message, "--reference", *record.error.subjects)
    if not _moved(record) and source.kind == "full":
        raise InputError(
            "--reference has the base's own weights. Name a model that never saw the forget data"
        )
    return record


def _moved(checkpoint: Checkpoint) -> bool:
    return bool(checkpoint.weights and (checkpoint.weights.targets or checkpoint.weights.outside))


def _by_role(corpora: Sequence[CorpusResult], metric: str) -> ByRole | None:
    found = {role: role_estimate(corpora, metric, role) for role in ROLES}
    return ByRole.model_validate(found) if all(found.values()) else None
