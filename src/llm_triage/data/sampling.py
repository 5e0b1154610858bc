"""Seeded subsets, uniform over a corpus's samples, without tokenising all of it.

A token spells at least a byte, so a document's size bounds its number of windows. Each document
gets that many slots. Slots are visited in a random order, and one is kept if the document,
tokenised only then, has a window of that number. Every window has exactly one slot, so the
kept ones are a uniform draw without replacement.

A window is found only by tokenising all that comes before it. So where that would take minutes,
as in a gigabyte of books, long documents are first cut into pieces of a few windows.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice

import numpy as np

from llm_triage.core.records import LeftOut
from llm_triage.core.settings import Protocol
from llm_triage.data.corpus import Corpus
from llm_triage.data.encoding import Encoder, Sample, Tokens
from llm_triage.data.long_texts import Pieces, needs_pieces
from llm_triage.errors import InputError

BATCH_SLOTS = 32
BATCH_BYTES = 1 << 20
KEPT_TOKENS = 70_000_000  # 280 MB at most, so a corpus too small for pieces is tokenised once


@dataclass
class Draw:
    subsets: list[list[Sample]]
    whole: bool
    """The corpus has no more samples than a subset takes, so it is the one subset."""
    dropped: int
    """Windows that were met and had nothing to score."""
    in_pieces: bool = False
    """Long documents were cut before they were tokenised."""
    unknown_share: float = 0.0
    """Of the first subset's tokens, the tokenizer's unknown token."""
    left_out: list[LeftOut] = field(default_factory=list)
    """By the chat template. The corpus knows what its reader left out."""

    @property
    def is_single(self) -> bool:
        return self.whole and len(self.subsets[0]) == 1


def draw(corpus: Corpus, encoder: Encoder, protocol: Protocol) -> Draw:
    in_pieces = protocol.sampling == "spread" and needs_pieces(corpus)
    windows = _Windows(Pieces(corpus, encoder.room) if in_pieces else corpus, encoder)
    subsets, whole = _subsets(windows, protocol)
    if not subsets[0]:
        raise InputError(
            "no document has a token to score. A sample needs two tokens, "
            "and with --score answer a chat needs an answer",
            corpus.source,
        )
    unknown, cut = encoder.unknown_share(subsets[0]), encoder.cut_by_template(corpus)
    return Draw(subsets, whole, len(windows.dropped), in_pieces, unknown, cut)


def _subsets(windows: _Windows, protocol: Protocol) -> tuple[list[list[Sample]], bool]:
    """The subsets, and whether the one subset is the whole corpus."""
    take = _leading if protocol.sampling == "leading" else _spread
    subsets = []
    for index in range(protocol.subsets):
        # One more than is needed tells whether the corpus is larger than a subset.
        drawn = take(windows, f"{protocol.seed}/{index}", protocol.samples + 1)
        if len(drawn) <= protocol.samples:
            return [list(windows.of(range(len(windows.corpus))))], True
        subsets.append(drawn[:-1])
    return subsets, False


def _shuffled(total: int, seed: str) -> Iterator[int]:
    """range(total) in a random order: Fisher-Yates, storing only what has moved."""
    generator = random.Random(seed)
    moved: dict[int, int] = {}
    for position in range(total):
        other = generator.randrange(position, total)
        yield moved.get(other, other)
        moved[other] = moved.pop(position, position)


def _leading(windows: _Windows, seed: str, wanted: int) -> list[Sample]:
    """The paper's way: draw documents, and keep the first windows that they give."""
    return list(islice(windows.of(_shuffled(len(windows.corpus), seed)), wanted))


def _spread(windows: _Windows, seed: str, wanted: int) -> list[Sample]:
    # A normaliser that lengthens text, or a chat of many turns, can break the bound.
    attempts = (_visit_slots(windows, seed, wanted, 2**power) for power in count())
    return next(drawn for drawn in attempts if drawn is not None)


def _visit_slots(windows: _Windows, seed: str, wanted: int, scale: int) -> list[Sample] | None:
    """Up to `wanted` samples, or None if a document has more windows than slots."""
    encoder = windows.encoder
    starts = np.zeros(len(windows.sizes) + 1, dtype=np.int64)  # each document's first slot
    starts[1:] = windows.sizes
    starts[1:] = -(-(starts[1:] + encoder.overhead) * scale // encoder.room)
    np.cumsum(starts, out=starts)
    order, drawn = _shuffled(int(starts[-1]), seed), []
    while slots := list(islice(order, BATCH_SLOTS)):
        documents = (np.searchsorted(starts, slots, side="right") - 1).tolist()
        windows.prepare(document for document in documents if document not in windows.counts)
        for slot, document in zip(slots, documents, strict=True):
            first, end = starts[document : document + 2].tolist()
            if windows.counts[document] > end - first:
                return None
            if slot - first < windows.counts[document] and (
                sample := windows.get(document, slot - first)
            ):
                drawn.append(sample)
                if len(drawn) == wanted:
                    return drawn
    return drawn


class _Windows:
    """A corpus's windows, tokenised on demand. The latest documents' tokens are kept."""

    def __init__(self, corpus: Corpus | Pieces, encoder: Encoder) -> None:
        self.corpus, self.encoder, self.sizes = corpus, encoder, corpus.sizes
        self.counts: dict[int, int] = {}
        self.dropped: set[tuple[int, int]] = set()
        self._kept: dict[int, Tokens] = {}
        self._held = 0

    def prepare(self, documents: Iterable[int]) -> None:
        batch: list[int] = []
        size = 0
        for document in dict.fromkeys(documents):
            if batch and size + self.sizes[document] > BATCH_BYTES:
                self._tokenise(batch)
                batch, size = [], 0
            batch.append(document)
            size += self.sizes[document]
        if batch:
            self._tokenise(batch)

    def _tokenise(self, documents: list[int]) -> None:
        while self._held > KEPT_TOKENS:
            self._held -= len(self._kept.pop(next(iter(self._kept))).ids)
        made = self.encoder.tokens([self.corpus[document] for document in documents])
        for document, tokens in zip(documents, made, strict=True):
            self._kept[document], self.counts[document] = tokens, self.encoder.count(tokens)
            self._held += len(tokens.ids)

    def get(self, document: int, index: int) -> Sample | None:
        if document not in self._kept:
            self._tokenise([document])
        sample = self.encoder.window(self._kept[document], index)
        if sample is None:
            self.dropped.add((document, index))
        return sample

    def of(self, documents: Iterable[int]) -> Iterator[Sample]:
        """Every sample of `documents`, in their order."""
        for document in documents:
            if document not in self.counts:
                self._tokenise([document])
            for index in range(self.counts[document]):
                if sample := self.get(document, index):
                    yield sample
