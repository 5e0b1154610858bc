"""The straight line from a checkpoint θ′ to the base θ: θ(t) = θ′ + t·(θ − θ′)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from llm_triage.curvature.weight_change import as_meant, difference, distinct_parameters
from llm_triage.data.encoding import Sample
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.scores import TokenScores
from llm_triage.models.weights import Weights, address, set_parameter, twin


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
