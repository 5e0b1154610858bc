"""Long documents, of which a tokenizer needs about 180 bytes of memory for each byte."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise

import numpy as np
from numpy.typing import NDArray

from llm_triage.data.corpus import Corpus, Document

Tokenize = Callable[[list[str]], list[list[int]]]

CHUNK_CHARACTERS = 1 << 16
CHUNKS_AT_ONCE = 8
CONTEXT_CHARACTERS = 256
TRIED_CUTS = 32
WORD_END = re.compile(r"\w\b")

SMALL_CORPUS_BYTES = 100_000_000
MOST_TOKENISED_BYTES = 200_000_000
USUAL_SAMPLES, BYTES_A_TOKEN = 600, 4
PIECE_BYTES_A_TOKEN = 32  # of a window's room, so a piece is about eight windows
SEARCHED_BYTES = 64  # for a space to end a piece at


def chunked_ids(text: str, tokenize: Tokenize) -> NDArray[np.int32]:
    """The ids that `tokenize` gives the whole text, made a chunk at a time.

    Each chunk is tokenised behind a little of the text before it, whose tokens are then dropped.
    So a mark that the tokenizer puts at the start of a text does not turn up at each cut.
    """
    spans, parts = pairwise(chain([0], _cuts(text, tokenize), [len(text)])), []
    while batch := list(islice(spans, CHUNKS_AT_ONCE)):
        contexts = tokenize([_context(text, start) for start, _ in batch])
        chunks = tokenize([_context(text, start) + text[start:end] for start, end in batch])
        for context, ids in zip(contexts, chunks, strict=True):
            parts.append(np.array(ids[len(context) :], dtype=np.int32))
    return np.concatenate(parts)


def _context(text: str, at: int) -> str:
    return text[max(0, at - CONTEXT_CHARACTERS) : at]


def _cuts(text: str, tokenize: Tokenize) -> Iterator[int]:
    """Places where what follows leaves the tokens before unchanged: a word's end, if one does."""

    def holds(at: int) -> bool:
        context = _context(text, at)
        before, through = tokenize([context, context + text[at : at + CONTEXT_CHARACTERS]])
        return through[: len(before)] == before

    for start in range(CHUNK_CHARACTERS, len(text) - CHUNK_CHARACTERS, CHUNK_CHARACTERS):
        stop = start + CHUNK_CHARACTERS // 2
        ends = (found.end() for found in WORD_END.finditer(text, start, stop))
        tried = chain(islice(ends, TRIED_CUTS), range(start, min(stop, start + TRIED_CUTS)))
        yield from islice(filter(holds, tried), 1)


def needs_pieces(corpus: Corpus) -> bool:
    """Whether a default draw from whole documents would tokenise too much. Sizes alone decide.

    A document that is expected to give h samples is met with chance min(1, BYTES_A_TOKEN · h).
    At worst, it is tokenised again for each sample.
    """
    sizes = corpus.sizes
    if (total := sizes.sum()) <= SMALL_CORPUS_BYTES:
        return False
    sizes = sizes[sizes > 1000]  # the rest cost nothing, and may be millions
    samples = USUAL_SAMPLES * sizes / total
    times = np.maximum(np.minimum(1, BYTES_A_TOKEN * samples), samples)
    return bool(sizes @ times > MOST_TOKENISED_BYTES)


class Pieces:
    """A corpus with its long texts cut at spaces. A piece has its document's id."""

    def __init__(self, corpus: Corpus, room: int) -> None:
        self._corpus, self._step = corpus, max(PIECE_BYTES_A_TOKEN * room, 2 * SEARCHED_BYTES)
        counts = -(-corpus.sizes // self._step)
        for index in np.flatnonzero(counts > 1).tolist() if corpus.dialogues else ():
            if corpus.details(index)[1]:  # a chat is rendered whole
                counts[index] = 1
        self._starts = np.concatenate([[0], np.cumsum(counts)])  # each document's first piece
        most = np.where(counts > 1, self._step + SEARCHED_BYTES, corpus.sizes)
        self.sizes = np.repeat(most, counts)
        """[pieces] No piece has more bytes."""

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, position: int) -> Document:
        index = bisect_right(self._starts, position) - 1
        first, after = self._starts[index : index + 2].tolist()
        if after - first == 1:
            return self._corpus[index]
        start, end = (self._cut(index, piece - first) for piece in (position, position + 1))
        text = self._corpus.text_bytes(index, start, end).decode()
        return Document(self._corpus.details(index)[0], text)

    def _cut(self, index: int, piece: int) -> int:
        """Where a piece starts: at the next space, else at the next character of UTF-8."""
        at = piece * self._step
        ahead = self._corpus.text_bytes(index, at, at + SEARCHED_BYTES) if piece else b""
        found = re.search(rb"\s", ahead) or re.search(rb"[^\x80-\xbf]", ahead)
        return at + (found.start() if found else len(ahead))
