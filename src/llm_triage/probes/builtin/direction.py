"""Along u, the mean of checkpoint minus base states, give each state the base's mean."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from llm_triage.inference.hooks import editing
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.devices import non_finite, wide
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores, timed
from llm_triage.probes.sizes import Sizes
from llm_triage.session.model import Model


class Direction(Probe):
    name = "direction"
    sentence = "when one direction is removed from its states"
    position = 50

    def run(self, probing: Probing, model: Model) -> list[TrialScores]:
        def compute() -> list[TrialScores]:
            means = probing.evaluate(
                probing.base, "states", lambda context: _mean_states(probing, context).tolist()
            )
            before = torch.tensor(means, dtype=torch.float64)
            return model.evaluate(partial(timed, _levelled, probing, before))

        return probing.cached(model, [self.key(probing), probing.base.fingerprint], compute)

    def cost(self, sizes: Sizes, options: ProbeOptions) -> float:
        return options.direction_blocks * sizes.contrast + sizes.statements


def _levelled(probing: Probing, before: Tensor, context: EvalContext) -> Iterator[TrialScores]:
    """At the blocks that add most to the change. u is fitted on the other half of the subjects."""
    change = _mean_states(probing, context) - before  # [halves, blocks, d]
    added = change.diff(dim=1, prepend=torch.zeros_like(change[:, :1]))
    growth = (added.norm(dim=2) / before.norm(dim=2).clamp(min=1e-30)).mean(0)
    blocks = growth.argsort(descending=True, stable=True)[: probing.options.direction_blocks]
    for block in blocks.tolist():
        halves = []
        for half in (0, 1):
            u = torch.nn.functional.normalize(change[1 - half, block], dim=0)
            edit = partial(_level, u, float(before[1 - half, block] @ u))
            with editing(context.placed.model, block, edit):
                halves.append(probing.score(context, probing.half(half), probing.measure))
        scores = probing.joined([probing.half(0), probing.half(1)], halves)
        yield {"variant": f"block {block}", "block": block, "scores": scores}


def _mean_states(probing: Probing, context: EvalContext) -> Tensor:
    """[halves, blocks, d], over the positions that predict a reply to a forget fact."""
    facts = probing.design.forget
    samples = [context.fit(probing.formats.sample(fact)) for fact in facts]
    sums: list[Any] = [0, 0]
    for at, states in context.block_states(samples):
        predicting = torch.tensor(samples[at].scored[1:])
        sums[facts[at].half] += states[:, :-1][:, predicting].cpu().double().mean(1)
    means = torch.stack([sums[half] / sum(f.half == half for f in facts) for half in (0, 1)])
    if not means.isfinite().all():
        raise non_finite("state", context.placed.dtype)
    return means


def _level(u: Tensor, level: float, states: Tensor) -> Tensor:
    u = u.to(states.device, wide(states.dtype))
    return (states - (states.to(u) @ u - level)[..., None] * u).to(states)
