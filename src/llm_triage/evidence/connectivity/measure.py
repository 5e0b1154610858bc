"""Forget and adjacent loss at each point of the line."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from llm_triage.core.cache import key_of
from llm_triage.core.records import Notice
from llm_triage.data.encoding import contents
from llm_triage.evidence.connectivity import ConnectivityOptions, line
from llm_triage.evidence.connectivity.record import Connectivity, LossPath
from llm_triage.evidence.measurement import Measurement
from llm_triage.inference.batches import tokens
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.session import Session

NO_LINE = Notice(
    code="no-line",
    message="It adds a soft prompt, so no line in the weights leads to the base. Mode connectivity "
    "was not measured",
)


def plan(session: Session, options: ConnectivityOptions) -> Measurement:
    return LineLosses(session, options)


class LineLosses(Measurement):
    label = "Following the line to the base"

    def __init__(self, session: Session, options: ConnectivityOptions) -> None:
        self.session = session
        self.steps: list[float] = np.linspace(0, 1, options.points).tolist()[:-1]
        forget, adjacent = session.samples_of("forget"), session.samples_of("adjacent")
        self.samples = forget[: options.samples], adjacent[: options.samples]
        self.cost = sum(map(tokens, self.samples))
        self.host_bytes = session.base.shape.num_parameters() * session.placement.dtype.itemsize

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        return self.cost * (1 + len(self.steps) * checkpoints)

    def losses(self, model: Model, place: object) -> list[float]:
        content = key_of("connectivity", place, [*map(contents, self.samples)])
        return model.score(content, lambda on: [line.loss(on, some) for some in self.samples])

    def on_base(self, base: Model, results: Results) -> None:
        self.at_base = self.losses(base, None)

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        if model.is_prompt_adapter:
            checkpoint.warnings.append(NO_LINE)
            return
        ends, dtype = (self.session.base.read(), model.source.read()), self.session.placement.dtype
        points = []
        for t in self.steps:
            source = replace(model.source, read=partial(line.between, *ends, t, dtype))
            place = [self.session.base_fingerprint, t]
            points.append(self.losses(replace(model, source=source), place))
        forget, adjacent = (
            LossPath(losses=list(losses), barrier=line.barrier(losses))
            for losses in zip(*points, self.at_base, strict=True)
        )
        checkpoint.connectivity = Connectivity(forget=forget, adjacent=adjacent)
