"""Mode connectivity: the loss on the line from a checkpoint θ′ to the base, θ′ + t·(θ − θ′)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from llm_triage.core.cache import key_of
from llm_triage.core.records import Notice
from llm_triage.curvature.weight_change import as_meant, difference, distinct_parameters
from llm_triage.data.encoding import Sample, contents
from llm_triage.evidence.measurement import Measurement
from llm_triage.evidence.peers import ConnectivityOptions
from llm_triage.evidence.peers.record import Connectivity, LossPath
from llm_triage.inference.batches import tokens
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.scores import TokenScores
from llm_triage.models.weights import Weights, address, set_parameter, twin
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.session import Session

NO_LINE = Notice(
    code="no-line",
    message="It adds a soft prompt, so no line in the weights leads to the base. Mode connectivity "
    "was not measured",
)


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
        return model.score(content, lambda on: [loss(on, some) for some in self.samples])

    def on_base(self, base: Model, results: Results) -> None:
        self.at_base = self.losses(base, None)

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        if model.is_prompt_adapter:
            checkpoint.warnings.append(NO_LINE)
            return
        ends, dtype = (self.session.base.read(), model.source.read()), self.session.placement.dtype
        points = []
        for t in self.steps:
            source = replace(model.source, read=partial(between, *ends, t, dtype))
            place = [self.session.base_fingerprint, t]
            points.append(self.losses(replace(model, source=source), place))
        forget, adjacent = (
            LossPath(losses=list(losses), barrier=barrier(losses))
            for losses in zip(*points, self.at_base, strict=True)
        )
        checkpoint.connectivity = Connectivity(forget=forget, adjacent=adjacent)


plan = LineLosses


def between(base: Weights, checkpoint: Weights, t: float, dtype: torch.dtype) -> Weights:
    """θ(t), for a run in `dtype`. What the two share is not copied, and an adapter stays one.

    The rows of added tokens stay as the checkpoint has them.
    """
    model, changes = twin(checkpoint.model), dict(checkpoint.changes)
    before, after = base.parameters(), checkpoint.parameters()
    for names, shared in distinct_parameters(base, checkpoint):
        name = names[0]
        if shared:
            continue
        if address(before[name]) == address(after[name]) and name not in base.changes:
            changes |= dict.fromkeys(
                names, replace(changes[name], left=changes[name].left * (1 - t))
            )
            continue
        value = as_meant(after[name], changes.get(name)).clone()
        moved = difference(as_meant(before[name], base.changes.get(name)).to(value), value)
        value[slice(len(moved)) if value.ndim else ...] -= t * moved
        value = value.to(dtype)
        for tied in names:
            set_parameter(model, tied, value)
            changes.pop(tied, None)
    return Weights(model, changes)


def loss(context: EvalContext, samples: Sequence[Sample]) -> float:
    """The mean NLL of all scored tokens."""
    return TokenScores.join(context.token_scores(samples)).nll


def barrier(losses: Sequence[float]) -> float:
    """max over t of L(t) − ((1 − t)·L(0) + t·L(1)), from losses at even steps. It is at least 0."""
    return float((np.array(losses) - np.linspace(losses[0], losses[-1], len(losses))).max())
