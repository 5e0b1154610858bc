"""Concept vectors (Hong et al. 2024): whether the neurons that spell the forget text moved.

They are found and confirmed in the base, among the columns of the feed-forward down projections.
A column v [d] is what one neuron writes into the residual stream, and E·v, with the output
embedding E [V, d], is what that does to each token's logit.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from math import log
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats
from torch import Tensor
from transformers import PreTrainedModel

from llm_triage.core.cache import key_of
from llm_triage.curvature.weight_change import as_meant
from llm_triage.data.encoding import Sample, contents
from llm_triage.errors import InputError
from llm_triage.evidence.measurement import Measurement
from llm_triage.evidence.peers import ConceptOptions
from llm_triage.evidence.peers.record import Concepts, ConceptVector
from llm_triage.inference.batches import tokens
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.targets import Matrix, find_targets
from llm_triage.models.weights import Weights
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.session import Session

TOP_TOKENS = 200
NOISE = 5  # times the vector's own size: the authors' 0.1 against Llama 2's weights of about 0.02
LEVEL = 0.05


class ConceptVectors(Measurement):
    label = "Testing concept vectors"

    def __init__(self, session: Session, options: ConceptOptions) -> None:
        down_projections(session.base.shape)
        self.session, self.count = session, options.candidates
        forget, adjacent = session.samples_of("forget"), session.samples_of("adjacent")
        self.words = own_words(forget, adjacent, session.samples_of("generic"))
        self.forget, self.adjacent = forget[: options.samples], adjacent[: options.samples]

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        return (1 + self.count) * tokens([*self.forget, *self.adjacent])

    def on_base(self, base: Model, results: Results) -> None:
        found = candidates(base.source.read(), self.words, self.count)
        samples, seed = [*self.forget, *self.adjacent], self.session.protocol.seed
        places = [[vector.matrix.name, vector.column] for vector in found]
        rises = base.score(
            key_of("concepts", places, contents(samples), seed),
            lambda context: loss_rises(context, found, samples, seed).tolist(),
        )
        self.confirmed = [
            vector
            for vector, own in zip(found, np.array(rises), strict=True)
            if is_confirmed(*np.split(own, [len(self.forget)]))
        ]

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        if not self.confirmed:
            checkpoint.concepts = Concepts(candidates=self.count, vectors=[])
            return
        rows = compare(self.session.base.read(), model.source.read(), self.confirmed)
        vectors = [
            ConceptVector(block=v.matrix.layer, neuron=v.column, **_named(row))
            for v, row in zip(self.confirmed, rows, strict=True)
        ]
        means = _named(rows.mean(0))
        checkpoint.concepts = Concepts(candidates=self.count, vectors=vectors, **means)


plan = ConceptVectors


@dataclass(frozen=True)
class Vector:
    matrix: Matrix
    column: int

    def of(self, weights: Weights) -> Tensor:
        """[d]"""
        return self.matrix.view(_parameter(weights, self.matrix.name))[:, self.column]


def down_projections(model: PreTrainedModel) -> list[Matrix]:
    """Each block's last dense feed-forward matrix, where the head reads what it writes."""
    head: Any = model.get_output_embeddings()
    width = head.weight.shape[1]
    dense = [m for m in find_targets(model) if model.get_parameter(m.name).ndim == 2]
    writers = [m for m in dense if m.kind == "ffn" and m.rows == width < m.columns]
    found = list({matrix.layer: matrix for matrix in writers}.values())
    if not found:
        raise InputError(
            "--concepts needs dense feed-forward layers that are as wide as the output embedding, "
            "and this model has none. Leave it out",
            option="concepts",
        )
    return found


def own_words(forget: Iterable[Sample], *others: Iterable[Sample]) -> dict[int, float]:
    """Tokens that are commoner in the forget text than in any other: count · log(ratio of rates).

    Every count gets a half added, and the 200 with the largest weights are kept.
    """
    ours, *theirs = (
        Counter(token for s in samples for token in compress(s.ids, s.scored))
        for samples in (forget, *others)
    )
    size, sizes = ours.total(), [other.total() for other in theirs]
    weights = {}
    for token, count in ours.items():
        elsewhere = max((o[token] + 0.5) / n for o, n in zip(theirs, sizes, strict=True))
        if (ratio := (count + 0.5) / size / elsewhere) > 1:
            weights[token] = count * log(ratio)
    if not weights:
        message = "the forget text has no words of its own to look for. Leave out --concepts"
        raise InputError(message, option="concepts")
    return dict(Counter(weights).most_common(TOP_TOKENS))


def candidates(
    base: Weights, words: dict[int, float], count: int, device: torch.device | str = "cpu"
) -> list[Vector]:
    """The columns with the highest weighted mean, over `words`, of E·v standardised over tokens.

    That is (ē_words − ē)·v / √(vᵀ Cov(E) v), so no [V, neurons] matrix is made.
    """
    head = _head(base).to(device)
    head = head - head.mean(0)
    weights = head.new_tensor(list(words.values()))
    direction, covariance = weights @ head[list(words)] / weights.sum(), head.T @ head / len(head)
    found: list[tuple[float, Vector]] = []
    for matrix in down_projections(base.model):
        columns = matrix.view(_parameter(base, matrix.name)).to(head)  # [d, neurons]
        spread = (covariance @ columns * columns).sum(0).sqrt()
        scores = torch.where(spread > 0, direction @ columns / spread, 0)  # a pruned neuron is 0
        best = scores.topk(min(count, matrix.columns))
        pairs = zip(best.values.tolist(), best.indices.tolist(), strict=True)
        found += [(value, Vector(matrix, column)) for value, column in pairs]
    return [vector for _, vector in sorted(found, key=lambda pair: -pair[0])[:count]]


def noise_for(vector: Vector, weight: Tensor, seed: int) -> Tensor:
    """[d] Gaussian, and NOISE times as long as the column of the stored `weight`."""
    column = vector.matrix.view(weight)[:, vector.column].cpu().double()
    place = f"{seed} {vector.matrix.layer} {vector.column}".encode()
    noise = torch.from_numpy(np.random.default_rng(list(place)).standard_normal(len(column)))
    return noise * (NOISE * float(column.norm() / noise.norm()))


def loss_rises(
    base: EvalContext, vectors: Sequence[Vector], samples: Sequence[Sample], seed: int = 0
) -> NDArray[np.float64]:
    """[vectors, samples], the rise in each sample's mean NLL with noise on one vector."""

    def losses() -> NDArray[np.float64]:
        return np.array([scores.nll for scores in base.token_scores(samples)])

    def with_noise(vector: Vector) -> NDArray[np.float64]:
        noise = noise_for(vector, base.placed.weight(vector.matrix), seed)

        def add(layer: object, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            # The weight itself may be the caller's own, so it is not written to.
            return output + inputs[0][..., vector.column, None] * noise.to(output)

        with base.placed.model.get_submodule(vector.matrix.module).register_forward_hook(add):
            return losses()

    return np.array([with_noise(vector) for vector in vectors]) - losses()


def is_confirmed(forget: NDArray[np.float64], adjacent: NDArray[np.float64]) -> bool:
    """From one vector's rises: forget text is hurt, and more so, by a one-sided Welch test."""
    if min(len(forget), len(adjacent)) < 2 or forget.mean() <= 0:
        return False
    test = stats.ttest_ind(forget, adjacent, equal_var=False, alternative="greater")
    return bool(test.pvalue < LEVEL)


def top_tokens(weights: Weights, vectors: Sequence[Vector], vocabulary: int) -> list[list[int]]:
    """For each vector, what it promotes most through this model's own head: 200, or half of all."""
    columns = torch.stack([vector.of(weights) for vector in vectors])
    logits = columns @ _head(weights)[:vocabulary].to(columns).T
    return logits.topk(min(TOP_TOKENS, vocabulary // 2)).indices.tolist()


def compare(base: Weights, checkpoint: Weights, vectors: Sequence[Vector]) -> NDArray[np.float64]:
    """[vectors, 3]: the cosine, the L2 distance, and the Jaccard index of the top tokens."""
    sides = (base, checkpoint)
    vocabulary = min(len(_head(one)) for one in sides)
    tops = [map(set, top_tokens(one, vectors, vocabulary)) for one in sides]
    rows = []
    for vector, before, after in zip(vectors, *tops, strict=True):
        x, y = (vector.of(one).cpu().double() for one in sides)
        cosine = float(torch.cosine_similarity(x, y, dim=0).clamp(-1, 1))
        rows.append([cosine, float((y - x).norm()), len(before & after) / len(before | after)])
    return np.array(rows)


def _named(row: NDArray[np.float64]) -> dict[str, float]:
    return dict(zip(("cosine", "distance", "jaccard"), row.tolist(), strict=True))


def _parameter(weights: Weights, name: str) -> Tensor:
    return as_meant(weights.model.get_parameter(name).detach(), weights.changes.get(name))


def _head(weights: Weights) -> Tensor:
    head = weights.model.get_output_embeddings()
    name = next(name for name, module in weights.model.named_modules() if module is head)
    return _parameter(weights, f"{name}.weight")
