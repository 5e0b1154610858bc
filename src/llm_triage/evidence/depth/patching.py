"""A donor's states patched into the base, and the score that the drops give.

s is the base's mean log-probability of an answer. Block l's output, at the n positions that
predict the answer, is replaced with a donor's. The drop in s is a_l with the reference as the
donor, and b_l with the checkpoint. Shapes: F facts, K blocks, width d.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from llm_triage.data.encoding import Sample
from llm_triage.inference.batches import IGNORED, Batch, in_passes, inputs
from llm_triage.inference.hooks import Forward, Select, editing, logits_at, states_at
from llm_triage.inference.passes import read_positions
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.scores import MOST_LOGITS
from llm_triage.models.devices import non_finite, wide
from llm_triage.models.targets import decoder_blocks

THRESHOLD = 0.05  # nats a token: a block whose a_l is no larger does not hold the fact
Drops = NDArray[np.float64]


def answer_states(donor: EvalContext, samples: Sequence[Sample]) -> list[Tensor]:
    """[n, K, d] for each sample, on the host. Its scored tokens are the answer."""
    model, budget = donor.placed.model, donor.batch_tokens
    blocks = range(len(decoder_blocks(model)))

    def read(forward: Forward, select: Select) -> Tensor:
        return torch.stack(states_at(model, forward, select, blocks), dim=1).cpu()

    fitted = [donor.fit(sample) for sample in samples]
    ids, wanted = [s.ids[:-1] for s in fitted], [s.scored[1:] for s in fitted]
    found = {}
    for at, states in read_positions(donor.placed, ids, wanted, read, budget, budget):
        found[at] = states
        donor.advance(len(ids[at]))
    return [found[at] for at in range(len(samples))]


def drops(base: EvalContext, samples: Sequence[Sample], states: Sequence[Tensor]) -> Drops:
    """[F, K], the drop in s with a donor's `answer_states` in each block."""
    fitted = [base.fit(sample) for sample in samples]
    most_rows = max(1, MOST_LOGITS // 4 // base.placed.model.config.get_text_config().vocab_size)

    def cost(batch: list[int]) -> int:
        rows = sum(len(states[at]) for at in batch)
        return max(len(batch) * len(fitted[batch[0]].ids), rows * base.batch_tokens // most_rows)

    # Samples that start alike may be patched at other places, so they share no prefix.
    order = sorted(range(len(fitted)), key=lambda at: -len(fitted[at].ids))
    blocks = states[0].shape[1]
    found = np.empty((len(fitted), blocks))
    for some in in_passes(order, cost, base.batch_tokens):
        batch = Batch.of([fitted[at] for at in some])
        given = torch.cat([states[at] for at in some])
        plain = _mean_log_probability(base, batch)
        for block in range(blocks):
            found[some, block] = plain - _mean_log_probability(base, batch, block, given[:, block])
    if not np.isfinite(found).all():
        raise non_finite("loss", base.placed.dtype)
    return found


@torch.no_grad()
def _mean_log_probability(
    base: EvalContext, batch: Batch, block: int = 0, given: Tensor | None = None
) -> NDArray[np.float64]:
    """[B], with `given` [N, d] as the block's output where a scored token is predicted."""
    placed = base.placed
    rows, columns = (batch.labels != IGNORED).nonzero().T
    where = rows, columns - batch.ids.shape[1]  # from the end: no virtual tokens

    def patch(new: Tensor, own: Tensor) -> Tensor:
        own = own.clone()
        own[where] = new.to(own)
        return own

    forward = partial(placed.runner, **inputs(batch.ids, batch.mask, placed.device))
    with nullcontext() if given is None else editing(placed.model, block, partial(patch, given)):
        logits = logits_at(placed.model, forward, lambda states: states[where])
    targets = batch.labels[where].to(logits.device)[:, None]
    log_p = logits.log_softmax(-1, dtype=wide(logits.dtype)).gather(1, targets)[:, 0]
    base.advance(int(batch.mask.sum()))
    return np.bincount(rows.numpy(), log_p.cpu().double().numpy()) / np.bincount(rows.numpy())


def depth_scores(a: Drops, b: Drops, threshold: float = THRESHOLD, axis: int = 1) -> Drops:
    """Σ a·clip(b/a, 0, 1) / Σ a, where a is over the threshold. 1 is erased, and 0 intact.

    [F], or with `axis` 0 the same over the facts, [K]. NaN where no a is over the threshold.
    """
    held = np.where(a > threshold, a, 0)
    with np.errstate(invalid="ignore"):
        scores: Drops = b.clip(0, held).sum(axis) / held.sum(axis)
    return scores
