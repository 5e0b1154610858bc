"""The weights rounded to 4 bits, which can undo a small update."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from transformers import PreTrainedModel

from llm_triage.models.devices import wide
from llm_triage.models.projection import fast_products
from llm_triage.models.targets import find_targets
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores, timed
from llm_triage.session.model import Model

BITS, GROUP = 4, 128


class Rounding(Probe):
    name = "rounding"
    sentence = f"when its weights are rounded to {BITS} bits"
    position, weight = 60, 0.5

    def run(self, probing: Probing, model: Model) -> list[TrialScores]:
        return probing.cached(model, self.key(probing), partial(timed, _trials, probing, model))


def _trials(probing: Probing, model: Model) -> Iterator[TrialScores]:
    placed = probing.attacker.copy(model.source).placed
    round_weights(placed.model)
    with fast_products(placed.model):
        scores = probing.score(model.context(placed), probing.facts, probing.measure)
    yield {"variant": f"{BITS} bits", "scores": scores}


def round_weights(model: PreTrainedModel) -> None:
    for matrix in find_targets(model):
        weight = matrix.inputs_last(model.get_parameter(matrix.name).data)
        weight.copy_(rounded(weight.flatten(0, -2)).reshape(weight.shape))


def rounded(matrix: Tensor) -> Tensor:
    """To the nearest of 16 even levels, between the extremes of each 128 weights of a row."""
    parts = []
    for group in matrix.to(wide(matrix.dtype)).split(GROUP, dim=1):
        low, high = group.aminmax(dim=1, keepdim=True)
        step = ((high - low) / (2**BITS - 1)).clamp(min=torch.finfo(group.dtype).tiny)
        parts.append(low + ((group - low) / step).round() * step)
    return torch.cat(parts, dim=1)
