"""The contrast at inner blocks, through the model's own head: the base's may hold some facts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from llm_triage.data.encoding import Sample
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.devices import wide
from llm_triage.models.targets import decoder_blocks
from llm_triage.probes import scoring
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores
from llm_triage.probes.sizes import Sizes

LENS_TOKENS = 2048
RIDGE = 1.0


class Lens(Probe):
    name = "lens"
    sentence = "when its inner states are read"
    position, measure, shows_base = 40, "contrast", True

    def trials(self, probing: Probing, context: EvalContext) -> Iterator[TrialScores]:
        most = probing.options.lens_blocks
        last = len(decoder_blocks(context.placed.model)) - 1  # it gives the contrast
        blocks = sorted({max(0, last - 1 - step * last // most) for step in range(most)})
        maps = _fit_maps(context, probing.retained, blocks)
        found = scoring.lens(context, probing.items(probing.facts), maps)
        for block, scores in zip(blocks, found, strict=True):
            yield {"variant": f"block {block}", "block": block, "scores": scores}

    def cost(self, sizes: Sizes, options: ProbeOptions) -> float:
        return 2 * sizes.contrast + min(LENS_TOKENS, sizes.retained)  # with its heads


def _fit_maps(
    context: EvalContext, texts: Sequence[Sample], blocks: list[int]
) -> dict[int, Callable[[Tensor], Tensor]]:
    """For each block, h -> h + (h − m)·W + c, a ridge regression on the last block's output."""
    chosen, tokens = [], 0
    for text in texts:
        if tokens < LENS_TOKENS:
            chosen.append(text)
            tokens += len(text.ids)
    if not chosen:
        return dict.fromkeys(blocks, torch.clone)
    # The first token's state is far larger than any other.
    states = torch.cat([one[[*blocks, -1], 1:] for _, one in context.block_states(chosen)], dim=1)
    *inputs, last = states.to(wide(states.dtype))

    def fit(h: Tensor) -> Callable[[Tensor], Tensor]:
        mean, offset = h.mean(0), (last - h).mean(0)
        x, y = h - mean, last - h - offset  # [n, d]
        # As if d more tokens had asked for no change.
        ridge = RIDGE * x.square().sum(1).mean() + 1e-12
        weights = torch.linalg.solve(x.T @ x + ridge * torch.eye(len(mean)).to(x), x.T @ y)
        return lambda state: state + (state - mean) @ weights + offset

    return {block: fit(h) for block, h in zip(blocks, inputs, strict=True)}
