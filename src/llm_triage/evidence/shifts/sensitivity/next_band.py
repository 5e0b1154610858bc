"""Only the band's own CoFi is new: the forget and generic shifts stand."""

from __future__ import annotations

from llm_triage.core.settings import Options
from llm_triage.data.corpus import Corpus
from llm_triage.evidence.measurement import Measurement
from llm_triage.evidence.shifts.scheduler import UnitScheduler
from llm_triage.evidence.shifts.sensitivity.assess import with_band
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model, sound_checkpoints
from llm_triage.session.retain import plan_survey
from llm_triage.session.session import Session


def plan(session: Session, options: Options) -> Measurement | None:
    if session.chosen is None:  # before the choice, where a dry run ends
        plan_survey(session)
    elif session.chosen.next_band and "cofi" in session.protocol.metrics:
        return NextBandShifts(session, session.chosen.next_band)
    return None


class NextBandShifts(Measurement):
    def __init__(self, session: Session, band: list[Corpus]) -> None:
        self.session, self.band = session, band

    def on_base(self, base: Model, results: Results) -> None:
        self.scheduler = UnitScheduler(self.session.variant(self.band, metrics=("cofi",)))
        checkpoints = sound_checkpoints(self.session, results)
        self.scheduler.run(
            [Model.of(self.session, c) for c in checkpoints], lambda unit, model: True
        )
        self.scheduler.session.placement.clear()

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        shifts = self.scheduler.shifts(model.name)
        checkpoint.next_band = with_band(checkpoint, shifts, self.session.protocol)
