"""Samples into padded batches. Shapes: B samples of at most L tokens."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from llm_triage.data.encoding import Sample

IGNORED = -100
MOST_STEPS = 500


@dataclass(frozen=True)
class Batch:
    """Samples padded on the right."""

    ids: Tensor
    """[B, L] token ids."""
    mask: Tensor
    """[B, L], false on padding."""
    labels: Tensor
    """[B, L], the token that each position should predict, or -100."""
    positions: Tensor
    """[B, L], where a scored token stands or is predicted: what every mean runs over."""
    texts: tuple[str, ...]
    topic: int = 0
    """The place of its forget corpus among those given."""

    @classmethod
    def of(cls, samples: Sequence[Sample], topic: int = 0) -> Batch:
        ids = torch.zeros(len(samples), max(len(s.ids) for s in samples), dtype=torch.long)
        mask, scored = torch.zeros_like(ids).bool(), torch.zeros_like(ids).bool()
        for row, sample in enumerate(samples):
            ids[row, : len(sample.ids)] = torch.tensor(sample.ids)
            scored[row, : len(sample.ids)] = torch.tensor(sample.scored)
            mask[row, : len(sample.ids)] = True
        predicts = scored.roll(-1, 1)  # the first token is never scored, so nothing wraps round
        labels = ids.roll(-1, 1).masked_fill(~predicts, IGNORED)
        return cls(ids, mask, labels, scored | predicts, tuple(s.text for s in samples), topic)

    @property
    def tokens(self) -> int:
        """How many tokens are scored."""
        return int((self.labels != IGNORED).sum())

    @property
    def rows(self) -> Tensor:
        """[N], the sample that each of the N `positions` belongs to."""
        return self.positions.nonzero()[:, 0]


def trainable(samples: Iterable[Sample]) -> Iterator[Sample]:
    return (sample for sample in samples if any(sample.scored))


class Feed:
    """A corpus's samples in their order, tokenised only as far as a run reads."""

    def __init__(self, samples: Iterable[Sample], topic: int = 0) -> None:
        self.topic = topic
        self._source = trainable(samples)
        self._read: list[Sample] = []

    def head(self, count: int) -> list[Sample]:
        """The first `count` samples, or all if there are fewer."""
        self._read.extend(itertools.islice(self._source, max(0, count - len(self._read))))
        return self._read[:count]

    def count(self, size: int, at_most: int) -> int:
        """How many batches of `size` there are."""
        return math.ceil(len(self.head(size * at_most)) / size)

    def batch(self, index: int, size: int) -> Batch:
        """Batch `index`. The last may be short, and after it the corpus starts again."""
        start = size * (index % self.count(size, index + 1))
        return Batch.of(self._read[start : start + size], self.topic)


@dataclass(frozen=True)
class Topic:
    """A forget corpus, and the text that is kept while it is forgotten."""

    name: str
    forget: Feed
    retain: Feed | None


@dataclass(frozen=True)
class Topics:
    """With T topics, turn i takes batch ⌊i/T⌋ of topic i mod T."""

    all: Sequence[Topic]
    batch_size: int

    def __iter__(self) -> Iterator[Topic]:
        return iter(self.all)

    def __len__(self) -> int:
        return len(self.all)

    def forget(self, turn: int) -> Batch:
        index, topic = divmod(turn, len(self))
        return self.all[topic].forget.batch(index, self.batch_size)

    def retain(self, turn: int) -> Batch:
        index, topic = divmod(turn, len(self))
        feed = self.all[topic].retain
        assert feed is not None, "a method that reads retain text says so in `needs_retain`"
        return feed.batch(index, self.batch_size)

    def steps(self, at_most: int = MOST_STEPS, accumulate: int = 1) -> int:
        """One pass over the shortest forget corpus, and as much of each other."""
        fewest = min(topic.forget.count(self.batch_size, at_most * accumulate) for topic in self)
        return min(at_most, math.ceil(len(self) * fewest / accumulate))
