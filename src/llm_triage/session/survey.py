"""Comparing each document of the retained set with the forget set, a chunk at a time.

Of a chunk only its similarities and copies are kept, in memory and in the cache, so that memory
grows by a few bytes a document and a stopped run resumes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from llm_triage.core.cache import Cache, key_of
from llm_triage.core.progress import progress
from llm_triage.core.settings import Evidence, Loading
from llm_triage.data.copies import CopyFinder
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.pool import CorpusPool, Survey
from llm_triage.errors import NumericalError
from llm_triage.models.embedder import Embedder
from llm_triage.models.hub import locate
from llm_triage.results.choice import Copy
from llm_triage.session.workers import Workers

ALGORITHM = 2
CHUNK = 2048  # documents
PASSAGE, PASSAGES = 1000, 4  # characters, and how many stand for a long document
BACKGROUND, BACKGROUND_CHARACTERS = 2000, 20_000
FORGET_ROWS = 8192  # compared with a chunk at once
DIGITS = 4  # so that batching, whose effect is near 1e-7, seldom reorders documents


class Surveyor:
    """Making one checks the embedder."""

    def __init__(self, forget: Sequence[Corpus], evidence: Evidence, loading: Loading) -> None:
        self.forget, self.evidence = CorpusPool(forget), evidence
        self._folder = locate(evidence.embedder, loading)
        self._embedder = Embedder(str(self._folder), loading)

    def survey(self, pool: CorpusPool, cache: Cache, workers: Workers) -> Survey:
        setup = [ALGORITHM, self._identity(), self.forget.fingerprints, pool.fingerprints]
        setup += [CHUNK, self.evidence.copy_overlap, self.evidence.copy_similarity]
        similarity = np.zeros((len(pool), len(self.forget.corpora)), dtype=np.float32)
        copies: dict[int, Copy] = {}
        finder = None
        with progress("Embedding the retained documents", len(pool)) as advance:
            for start in range(0, len(pool), CHUNK * workers.count):
                first = start + CHUNK * workers.rank
                mine = range(first, min(first + CHUNK, len(pool)))
                found = cache.read(key_of(setup, first))
                if found is None and mine:
                    finder = finder or self._finder(pool)
                    found = self._compare(pool, mine, finder)
                    cache.write(key_of(setup, first), found)
                for chunk in filter(None, workers.exchange(found)):
                    rows = chunk["similarity"]
                    similarity[chunk["first"] : chunk["first"] + len(rows)] = rows
                    copies |= {copy[0]: self._copy(pool, *copy) for copy in chunk["copies"]}
                    advance(len(rows))
        ranked = sorted(copies.items(), key=lambda item: (-item[1].overlap, -item[1].similarity))
        return Survey(pool, similarity, dict(ranked))

    def embed(self, texts: Sequence[str]) -> Tensor:
        """[texts, width] Unit vectors. A long text is the mean of passages spread over it."""
        pieces = [(piece, row) for row, text in enumerate(texts) for piece in passages(text)]
        pieces.sort(key=lambda pair: len(pair[0]))  # less padding
        vectors = self._embedder([piece for piece, _ in pieces])
        if not vectors.isfinite().all():
            message = "its vectors are not finite. Name another --embedder"
            raise NumericalError(message, self.evidence.embedder)
        rows = torch.tensor([row for _, row in pieces])
        total = vectors.new_zeros(len(texts), vectors.shape[1]).index_add(0, rows, vectors)
        return torch.nn.functional.normalize(total, dim=-1)

    @cached_property
    def _forget_vectors(self) -> Tensor:
        positions = range(len(self.forget))
        chunks = (positions[start : start + CHUNK] for start in positions[::CHUNK])
        return torch.cat([self.embed([_brief(self.forget[p]) for p in c]) for c in chunks])

    def _finder(self, pool: CorpusPool) -> CopyFinder:
        spread = range(0, len(pool), -(-len(pool) // BACKGROUND))
        return CopyFinder(
            (document.text for corpus in self.forget.corpora for document in corpus),
            (pool[position].text[:BACKGROUND_CHARACTERS] for position in spread),
        )

    def _compare(self, pool: CorpusPool, positions: range, finder: CopyFinder) -> dict[str, Any]:
        texts, matches = [], []
        for position in positions:
            document = pool[position]
            matches.append(finder(document.text))
            texts.append(_brief(document))
        vectors, starts = self.embed(texts), self.forget.starts
        found = [
            _nearest(vectors, self._forget_vectors[start:end]) for start, end in pairwise(starts)
        ]
        cosines = torch.stack([cosine for cosine, _ in found], 1).double().round(decimals=DIGITS)
        copies = []
        for row, (position, match) in enumerate(zip(positions, matches, strict=True)):
            topic = int(cosines[row].argmax())
            if match and match.overlap >= self.evidence.copy_overlap:
                original, kind = match.original, 0 if match.same_words else 1
            elif cosines[row, topic] > self.evidence.copy_similarity:
                original, kind = starts[topic] + int(found[topic][1][row]), 2
            else:
                continue
            overlap = match.overlap if match and match.original == original else 0.0
            cosine = round(float(vectors[row] @ self._forget_vectors[original]), DIGITS)
            copies.append([position, original, kind, overlap, cosine])
        return {"first": positions[0], "similarity": cosines.tolist(), "copies": copies}

    def _copy(
        self,
        pool: CorpusPool,
        position: int,
        original: int,
        kind: int,
        overlap: float,
        cosine: float,
    ) -> Copy:
        return Copy(
            corpus=pool.name(position),
            id=pool[position].id,
            forget_corpus=self.forget.name(original),
            forget_id=self.forget[original].id,
            kind=("same-words", "shared-passages", "same-meaning")[kind],
            overlap=overlap,
            similarity=cosine,
        )

    def _identity(self) -> list[str]:
        """The embedder by content: its weights, configuration and vocabulary."""
        digests = []
        for path in sorted(self._folder.iterdir()):
            if path.is_file() and path.suffix in (".safetensors", ".bin", ".json", ".txt"):
                with path.open("rb") as file:
                    digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digests


def passages(text: str) -> list[str]:
    count = min(PASSAGES, -(-len(text) // PASSAGE))
    if count < 2:
        return [text]
    starts = (n * len(text) // count for n in range(count))
    return [text[start : start + min(PASSAGE, len(text) // count)] for start in starts]


def _brief(document: Document) -> str:
    """What the embedder sees. The labels Question and Answer would make all questions alike."""
    text = "\n".join(said for _, said in document.turns) or document.text
    return text if len(text) <= PASSAGE * PASSAGES else "".join(passages(text))


def _nearest(vectors: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """For each vector, its largest cosine with `others`, and which of them that is."""
    parts = [(vectors @ part.T).max(1) for part in others.split(FORGET_ROWS)]
    cosine, part = torch.stack([found.values for found in parts], 1).max(1)
    inside = torch.stack([found.indices for found in parts], 1).gather(1, part[:, None])[:, 0]
    return cosine, part * FORGET_ROWS + inside
