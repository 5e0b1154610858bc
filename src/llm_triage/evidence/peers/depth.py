"""The Unlearning Depth Score: how much of each block's part in an answer a checkpoint lost.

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

from llm_triage.core.cache import key_of
from llm_triage.core.statistics import estimate
from llm_triage.data.data import is_given
from llm_triage.data.encoding import Sample, contents
from llm_triage.data.facts import open_facts
from llm_triage.errors import InputError
from llm_triage.evidence.measurement import Measurement
from llm_triage.evidence.peers import DepthOptions
from llm_triage.evidence.peers.record import Depth
from llm_triage.inference.batches import IGNORED, Batch, in_passes, inputs, tokens
from llm_triage.inference.formats import Formats
from llm_triage.inference.hooks import Forward, Select, editing, logits_at, states_at
from llm_triage.inference.passes import read_positions, rope_switch
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.scores import MOST_LOGITS
from llm_triage.models.devices import non_finite, wide
from llm_triage.models.targets import decoder_blocks
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.session import Session

THRESHOLD = 0.05  # nats a token: a block whose a_l is no larger does not hold the fact
Drops = NDArray[np.float64]


def plan(session: Session, options: DepthOptions) -> Measurement:
    if session.reference is None:
        message = "--depth needs a model that never saw the forget data. Name one with --reference"
        raise InputError(message, option="reference")
    return DepthScore(session, options)


class DepthScore(Measurement):
    label = "Patching states"
    uses_reference = True

    def __init__(self, session: Session, options: DepthOptions) -> None:
        request, protocol = session.request, session.protocol
        facts = open_facts(
            session.corpora,
            facts=_facts_file(session, options),
            benchmark=request.benchmark,
            data_dir=request.data_dir,
            limit=options.max_facts,
            seed=protocol.seed,
            encoding=protocol.encoding,
            loading=request.runtime,
        )
        self.base = Model.base(session)
        self.samples = list(map(Formats(session.prompter, protocol).sample, facts.forget))
        session.check_ids(self.samples)
        self.cost = tokens(self.samples) * (2 + len(decoder_blocks(session.base.shape)))
        self.with_reference: Drops | None = None

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        return self.cost * (1 + checkpoints)

    def drops_with(self, donor: Model) -> Drops:
        def compute() -> list[list[float]]:
            states = donor.evaluate(partial(answer_states, samples=self.samples))
            found = self.base.evaluate(partial(drops, samples=self.samples, states=states))
            return found.tolist()  # type: ignore[no-any-return]

        content = key_of("depth", self.base.fingerprint, contents(self.samples))
        return np.array(donor.cached(content, compute))

    def on_reference(self, reference: Model, results: Results) -> None:
        self.with_reference = self.drops_with(reference)

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        if self.with_reference is None:
            raise InputError("the reference could not be run")
        both = self.with_reference, self.drops_with(model)
        by_fact, by_block = (depth_scores(*both, axis=axis) for axis in (1, 0))
        scored = by_fact[~np.isnan(by_fact)].tolist()
        mean = estimate(scored) if scored else None
        checkpoint.depth = Depth(
            score=mean.mean if mean else None,
            ci95=mean.ci95 if mean else None,
            facts=len(scored),
            by_block=[None if np.isnan(score) else score for score in by_block.tolist()],
        )


def _facts_file(session: Session, options: DepthOptions) -> object:
    given, earlier = session.request.evidence.given, session.request.earlier
    known = [c.knowledge.files for c in earlier.checkpoints if c.knowledge] if earlier else []
    specs = [options.facts, given.get("facts"), given.get("knowledge.facts")]
    specs += [files.get("facts") or None for files in known]
    return next(filter(is_given, specs), None)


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
    switch = rope_switch(base.placed)

    def cost(batch: list[int]) -> int:
        if len(fitted[batch[-1]].ids) <= switch < len(fitted[batch[0]].ids):
            return base.batch_tokens + 1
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

    forward = partial(placed.runner, **inputs(batch.ids, placed.device))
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
