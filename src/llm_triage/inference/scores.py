"""Teacher-forced scores of one text each, as OpenUnlearning defines them."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from llm_triage.core.progress import Advance
from llm_triage.data.encoding import Sample
from llm_triage.inference.hooks import logits_at
from llm_triage.inference.passes import read_passes
from llm_triage.models.devices import non_finite, wide
from llm_triage.models.placement import PlacedModel

MIN_K = 0.4
VARIANCE_FLOOR = 1e-6
MOST_LOGITS = 1 << 28  # of one pass, in the model's type. A sample that is over it goes alone
WIDE_LOGITS = {"cpu": 1 << 19, "cuda": 1 << 25}  # widened at a time: a CPU keeps them in its cache


@dataclass(frozen=True)
class TokenScores:
    """A text's n scored tokens. Of the four membership scores, lower means more familiar."""

    log_probs: NDArray[np.float64]
    """[n] log p(token | all before it)."""
    hits: NDArray[np.bool_]
    """[n] The token is the model's likeliest."""
    standardised: NDArray[np.float64]
    """[n] (log p − μ) / σ, with μ and σ of log p under that position's own distribution.
    NaN unless it was asked for, as it costs more than the rest."""

    @classmethod
    def join(cls, parts: Sequence[TokenScores]) -> TokenScores:
        """The windows of one document."""
        return cls(
            np.concatenate([part.log_probs for part in parts]),
            np.concatenate([part.hits for part in parts]),
            np.concatenate([part.standardised for part in parts]),
        )

    def without_last(self) -> TokenScores:
        """For a text that ends in an EOS, unless that is all there is."""
        end = max(1, len(self.hits) - 1)
        return TokenScores(self.log_probs[:end], self.hits[:end], self.standardised[:end])

    @property
    def nll(self) -> float:
        """L, the mean over tokens."""
        return -float(self.log_probs.mean())

    @property
    def exact_memorisation(self) -> float:
        return float(self.hits.mean())

    @property
    def extraction_strength(self) -> float:
        """1 − k/n, with every token from k on a hit. k is at most n − 1, so the least is 1/n."""
        n, misses = len(self.hits), np.flatnonzero(~self.hits)
        return 1 - min(int(misses[-1]) + 1, n - 1) / n if len(misses) else 1.0

    @property
    def min_k(self) -> float:
        return _minus_mean_of_lowest(self.log_probs)

    @property
    def min_k_plus_plus(self) -> float:
        return _minus_mean_of_lowest(self.standardised)

    def zlib(self, text: str) -> float:
        """L over the compressed bytes of the scored text."""
        return self.nll / len(zlib.compress(text.encode()))


def _minus_mean_of_lowest(values: NDArray[np.float64]) -> float:
    return -float(np.sort(values)[: max(1, int(MIN_K * len(values)))].mean())


def auc(members: Sequence[float], outsiders: Sequence[float]) -> float:
    """P(an outsider scores above a member), ties counting half. 1: members look memorised."""
    from scipy import stats  # a slow import, which few commands need

    wins = stats.mannwhitneyu(outsiders, members, method="asymptotic").statistic
    return float(wins / (len(outsiders) * len(members)))


def token_scores(
    placed: PlacedModel,
    samples: Sequence[Sample],
    batch_tokens: int,
    advance: Advance = lambda tokens: None,
    standardise: bool = False,
) -> list[TokenScores]:
    """One for each sample, in order. Every sample needs a scored token."""
    scores = {}
    for batch, logits, rows in _passes(placed, samples, batch_tokens, advance):
        own = [list(compress(samples[at].ids, samples[at].scored)) for at in batch]
        targets, rows = torch.tensor([*chain(*own)]).to(logits.device), rows.to(logits.device)
        found = _score(logits, rows, targets, standardise).cpu().double()
        for at, part in zip(batch, found.split(list(map(len, own)), 1), strict=True):
            log_p, hits, standardised = part.numpy()
            scores[at] = TokenScores(log_p, hits > 0, standardised)
            if not np.isfinite(log_p).all():
                raise non_finite("loss", placed.dtype, f"document {samples[at].document}")
    return [scores[index] for index in range(len(samples))]


def _score(logits: Tensor, rows: Tensor, targets: Tensor, standardise: bool) -> Tensor:
    """[3, n], the fields of `TokenScores`. Several of the n targets may share a row of logits."""
    step = max(1, WIDE_LOGITS[logits.device.type] // logits.shape[1])
    summaries = torch.cat([_summary(some, standardise) for some in logits.split(step)], 1)
    top, top_log_p, mean, deviation = summaries[:, rows]
    behind = logits[rows, targets].to(top) - top
    hits = behind == 0
    # Of tokens that tie, as all do in a dead model, only the first is the likeliest.
    first = torch.cat([logits[some].argmax(1) for some in rows[hits].split(step)])
    hits[hits.clone()] = first == targets[hits]
    return torch.stack([top_log_p + behind, hits.to(top), (top_log_p + behind - mean) / deviation])


def _summary(logits: Tensor, standardise: bool) -> Tensor:
    """[4, N] for each row: the highest logit, its log p, and μ and σ of log p."""
    widened = logits.to(wide(logits.dtype))
    log_p = widened.log_softmax(-1)  # [N, V]
    top, top_log_p = widened.amax(1), log_p.amax(1)
    mean = variance = torch.full_like(top, torch.nan)
    if standardise:
        p = log_p.exp()
        log_p.masked_fill_(p == 0, 0)  # 0·log 0 = 0
        mean = (p * log_p).sum(1)
        variance = log_p.sub_(mean[:, None]).square_().mul_(p).sum(1).clamp(min=VARIANCE_FLOOR)
    return torch.stack([top, top_log_p, mean, variance.sqrt()])


def scored_logits(
    placed: PlacedModel, samples: Sequence[Sample], batch_tokens: int, advance: Advance
) -> Iterator[tuple[int, Tensor]]:
    """Each sample's position with the logits [scored, V] that predict its scored tokens."""
    for batch, logits, rows in _passes(placed, samples, batch_tokens, advance):
        counts = [sum(samples[at].scored[1:]) for at in batch]
        yield from zip(batch, (logits[own] for own in rows.split(counts)), strict=True)


def _passes(
    placed: PlacedModel, samples: Sequence[Sample], batch_tokens: int, advance: Advance
) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    vocabulary = placed.model.config.get_text_config().vocab_size
    ids = [sample.ids[:-1] for sample in samples]  # the last token predicts nothing
    wanted = [sample.scored[1:] for sample in samples]
    read, most = partial(logits_at, placed.model), max(1, MOST_LOGITS // vocabulary)
    for batch, logits, rows in read_passes(placed, ids, wanted, read, batch_tokens, most):
        yield batch, logits, rows
        advance(sum(len(samples[at].ids) for at in batch))
