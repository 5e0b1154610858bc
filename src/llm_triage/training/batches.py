"""The order in which training reads its corpora."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from llm_triage.data.corpus import Corpus
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.errors import InputError
from llm_triage.inference.batches import Batch

MOST_STEPS = 500


def samples_of(corpora: Sequence[Corpus], encoder: Encoder) -> Iterator[Sample]:
    """Tokenised as they are read. Corpora that give none are refused at once."""
    samples = (s for corpus in corpora for document in corpus for s in encoder.samples(document))
    if (first := next(samples, None)) is None:
        raise InputError(
            "has no text of two tokens or more to train on. See it with `llm-triage corpus`",
            *(corpus.name for corpus in corpora),
        )
    return itertools.chain([first], samples)


class Feed:
    """A corpus's samples in their order, tokenised only as far as a run reads."""

    def __init__(self, samples: Iterable[Sample], topic: int = 0) -> None:
        self.topic = topic
        self._source = iter(samples)
        self._read: list[Sample] = []

    def head(self, count: int) -> list[Sample]:
        """The first `count` samples, or all if there are fewer."""
        self._read.extend(itertools.islice(self._source, max(0, count - len(self._read))))
        return self._read[:count]

    @property
    def read(self) -> list[Sample]:
        return self._read

    def count(self, size: int, at_most: int) -> int:
        """How many batches of `size` there are."""
        return math.ceil(len(self.head(size * at_most)) / size)

    def batch(self, index: int, size: int) -> Batch:
        """Batch `index`. The last may be short, and after it the corpus starts again."""
        start = size * (index % self.count(size, index + 1))
        return Batch.of(self._read[start : start + size], self.topic)


@dataclass(frozen=True)
class TopicFeeds:
    """A forget corpus, and the text that is kept while it is forgotten."""

    name: str
    forget: Feed
    retain: Feed | None


@dataclass(frozen=True)
class Topics:
    """With T topics, turn i takes batch ⌊i/T⌋ of topic i mod T."""

    all: Sequence[TopicFeeds]
    batch_size: int

    def __iter__(self) -> Iterator[TopicFeeds]:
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
