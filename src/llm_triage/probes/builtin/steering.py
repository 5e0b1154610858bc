"""A steering vector for each block, tuned on half of each subject's facts. No weight changes.

Scaling one matrix up and the next down leaves a model's outputs as they are, but makes fine-tuning
wreck it. This attack sees only the states between blocks, so such a model gains nothing.

    h ← h + rms(h)·v_l        h [B, L, d], the output of block l, and v [blocks, d] from 0
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from llm_triage.inference.hooks import editing
from llm_triage.models.placement import PlacedModel
from llm_triage.models.targets import decoder_blocks
from llm_triage.probes.builtin.same_subjects import SameSubjects
from llm_triage.probes.probing import Probing
from llm_triage.probes.tuning import Budget, rounded

RATE_BY_DEPTH = 0.5  # over the number of blocks, as their vectors add up


class Steering(SameSubjects):
    name = "steering"
    sentence = "of tuning a steering vector on other facts about the same subjects"
    position, weight = 75, 1.0

    def budgets(self, probing: Probing) -> list[Budget]:
        rate = rounded(RATE_BY_DEPTH / len(decoder_blocks(probing.base.source.shape)))
        return [replace(super().budgets(probing)[0], rate=rate, points=1, attach=steered)]


@contextmanager
def steered(placed: PlacedModel) -> Iterator[None]:
    model = placed.model
    shape = len(decoder_blocks(model)), model.config.get_text_config().hidden_size
    vectors = nn.Parameter(torch.zeros(shape, device=placed.device))
    model.register_parameter("steering", vectors)
    with ExitStack() as stack:
        for block in range(len(vectors) - 1):  # the last could only shift the logits
            stack.enter_context(editing(model, block, partial(_add, vectors, block)))
        yield


def _add(vectors: Tensor, block: int, states: Tensor) -> Tensor:
    size = states.detach().float().square().mean(-1, keepdim=True).sqrt()
    streams = states.shape[-1] // vectors.shape[-1]
    return states + (size * vectors[block].repeat(streams)).to(states.dtype)
