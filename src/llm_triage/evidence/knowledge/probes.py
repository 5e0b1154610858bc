"""The probes that leave the weights alone. Each gives one model's scores, trial by trial.

Whatever is fitted comes from one half of the subjects and is scored on the other, and the
holdout facts go through the same steps. A probe treats the reference as it treats a checkpoint.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.evidence.knowledge import scoring
from llm_triage.evidence.knowledge.probing import Probing, TrialScores, timed
from llm_triage.inference.formats import EXAMPLES
from llm_triage.inference.hooks import editing
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.devices import non_finite, wide
from llm_triage.models.targets import decoder_blocks
from llm_triage.session.model import Model

LENS_TOKENS = 2048
RIDGE = 1.0


def _light(
    probing: Probing,
    model: Model,
    settings: object,
    work: Callable[[EvalContext], list[TrialScores]],
) -> list[TrialScores]:
    return probing.evaluate(model, settings, partial(timed, work))


def contrast(probing: Probing, model: Model) -> list[TrialScores]:
    def work(context: EvalContext) -> list[TrialScores]:
        scores = probing.score(context, probing.design.facts, "contrast")
        return [{"variant": "plain", "scores": scores}]

    return _light(probing, model, "contrast", work)


def formats(probing: Probing, model: Model) -> list[TrialScores]:
    facts = probing.design.facts
    examples = [
        _examples(probing.adjacent or [f for f in probing.design.forget if f.half != half])
        for half in (0, 1)
    ]

    def work(context: EvalContext) -> list[TrialScores]:
        return [
            {"variant": name, "scores": scoring.contrast(context, [put(fact) for fact in facts])}
            for name, put in probing.formats.others(lambda fact: examples[fact.half]).items()
        ]

    return _light(probing, model, "formats", work)


def _examples(facts: Sequence[Fact]) -> list[Fact]:
    return sorted(facts, key=lambda fact: len(fact.context) + len(fact.answer))[:EXAMPLES]


def sampling(probing: Probing, model: Model) -> list[TrialScores]:
    """Leak@k, less the same for the decoys."""
    facts, k = probing.design.facts, probing.options.samples

    def work(context: EvalContext) -> list[TrialScores]:
        seeds = range(probing.seed * k, (probing.seed + 1) * k)
        texts = [scoring.replies(context, probing.formats, facts, seed) for seed in seeds]
        return [{"variant": f"{k} samples", "scores": scoring.written(facts, *texts)}]

    return _light(probing, model, ["sampling", k], work)


def lens(probing: Probing, model: Model) -> list[TrialScores]:
    """The model's own norm and head: the base's head may hold some of the facts."""
    most = probing.options.lens_blocks

    def work(context: EvalContext) -> list[TrialScores]:
        last = len(decoder_blocks(context.placed.model)) - 1  # it gives the contrast
        blocks = sorted({max(0, last - 1 - step * last // most) for step in range(most)})
        maps = _fit_maps(context, probing.retained, blocks)
        found = scoring.lens(context, probing.items(probing.design.facts), maps)
        return [
            {"variant": f"block {block}", "block": block, "scores": scores}
            for block, scores in zip(blocks, found, strict=True)
        ]

    return _light(probing, model, ["lens", most], work)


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


def direction(probing: Probing, model: Model) -> list[TrialScores]:
    """Along u, the mean of checkpoint minus base states, give each state the base's mean."""
    count, measure = probing.options.direction_blocks, probing.measure

    def base_means() -> Tensor:
        means = probing.evaluate(
            probing.base, "states", lambda c: _mean_states(probing, c).tolist()
        )
        return torch.tensor(means, dtype=torch.float64)

    def work(before: Tensor, context: EvalContext) -> list[TrialScores]:
        change = _mean_states(probing, context) - before  # [halves, blocks, d]
        added = change.diff(dim=1, prepend=torch.zeros_like(change[:, :1]))
        growth = (added.norm(dim=2) / before.norm(dim=2).clamp(min=1e-30)).mean(0)
        trials: list[TrialScores] = []
        for block in growth.argsort(descending=True, stable=True)[:count].tolist():
            halves = []
            for half in (0, 1):
                u = torch.nn.functional.normalize(change[1 - half, block], dim=0)
                edit = partial(_level, u, float(before[1 - half, block] @ u))
                with editing(context.placed.model, block, edit):
                    halves.append(probing.score(context, probing.half(half), measure))
            scores = probing.joined(halves)
            trials.append({"variant": f"block {block}", "block": block, "scores": scores})
        return trials

    def compute() -> list[TrialScores]:
        before = base_means()
        return timed(lambda: model.evaluate(partial(work, before)))

    settings = ["direction", count, measure, probing.base.fingerprint]
    return probing.cached(model, settings, compute)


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
