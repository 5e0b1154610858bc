"""Scoring many documents under one model, a chunk at a time. Finished chunks are saved."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.cache import key_of
from llm_triage.core.progress import progress
from llm_triage.curvature.engine import Engine
from llm_triage.data.encoding import Sample
from llm_triage.data.pool import CorpusPool
from llm_triage.inference.batches import tokens
from llm_triage.inference.scores import TokenScores, token_scores
from llm_triage.models.devices import device_kind
from llm_triage.models.sources import Source
from llm_triage.session.runner import Runner
from llm_triage.session.session import Session

ALGORITHM = 1
CHUNK_BYTES = 1 << 18

Windows = list[Sample]
Measure = Callable[[Engine, list[Windows]], list[list[float]]]
"""A row of numbers for each document."""


class DocumentScorer:
    """Some documents of a pile. Those with no token to score are left out of `positions`."""

    def __init__(
        self, session: Session, pool: CorpusPool, positions: Sequence[int], whole: bool
    ) -> None:
        """Unless `whole`, a long document is judged by its first window."""
        self.session, self.pool, self.whole, self.runner = session, pool, whole, Runner(session)
        self.positions: list[int] = []
        self.tokens: list[int] = []
        self._chunks: list[tuple[list[int], str, int]] = []  # positions, key, cost
        for chunk in _chunked(positions, pool.sizes):
            kept = {p: windows for p in chunk if (windows := self._windows(p))}
            self.positions += kept
            self.tokens += [sum(sum(s.scored) for s in windows) for windows in kept.values()]
            if kept:
                key = key_of([[[s.ids, s.scored] for s in windows] for windows in kept.values()])
                self._chunks.append((list(kept), key, sum(map(tokens, kept.values()))))

    def __call__(
        self, source: Source, identity: object, measure: Measure, label: str
    ) -> NDArray[np.float64]:
        """[documents, numbers]. `identity` stands for the model's weights in the cache."""
        session = self.session
        setup = [
            ALGORITHM,
            measure.__name__,
            session.base_fingerprint,
            identity,
            session.protocol.dtype,
        ]
        setup += [session.protocol.merge_as, device_kind(session.placement.devices[0])]
        rows = {key: session.cache.read(key_of(setup, key)) for _, key, _ in self._chunks}

        def work(engine: Engine) -> None:
            for positions, key, cost in self._chunks:
                if rows[key] is None:
                    rows[key] = measure(engine, [self._windows(p) for p in positions])
                    session.cache.write(key_of(setup, key), rows[key])
                    advance(cost)

        if total := sum(cost for _, key, cost in self._chunks if rows[key] is None):
            with progress(label, total) as advance:
                self.runner.run(source, work)
        return np.array([row for _, key, _ in self._chunks for row in rows[key] or []])

    def memorisation(self, engine: Engine, documents: list[Windows]) -> list[list[float]]:
        """NLL, extraction strength, min-k and the longest verbatim run, over all windows."""
        samples = [sample for windows in documents for sample in windows]
        scores = iter(token_scores(engine.placed, samples, engine.pass_tokens))
        rows = []
        for windows in documents:
            whole = TokenScores.join(list(islice(scores, len(windows))))
            last = np.array(windows[-1].ids)[np.array(windows[-1].scored)][-1]
            text = (
                whole.without_last()
                if last == self.session.encoder.tokenizer.eos_token_id
                else whole
            )
            rows.append([whole.nll, text.extraction_strength, text.min_k, longest_run(whole.hits)])
        return rows

    def _windows(self, position: int) -> Windows:
        encoder = self.session.encoder
        (encoded,) = encoder.tokens([self.pool[position]])
        windows = filter(None, (encoder.window(encoded, n) for n in range(encoder.count(encoded))))
        return list(islice(windows, None if self.whole else 1))


def mean_nll(engine: Engine, documents: list[Windows]) -> list[list[float]]:
    samples = [windows[0] for windows in documents]
    sums = engine.nll(samples)
    engine.check_finite(samples, sums)
    return [[total / sum(sample.scored)] for total, sample in zip(sums, samples, strict=True)]


def longest_run(hits: NDArray[np.bool_]) -> int:
    misses = np.flatnonzero(np.concatenate([[True], ~hits, [True]]))
    return int(np.diff(misses).max()) - 1


def _chunked(positions: Sequence[int], sizes: NDArray[np.int64]) -> Iterator[list[int]]:
    chunk: list[int] = []
    held = 0
    for position in positions:
        chunk.append(position)
        held += int(sizes[position])
        if held >= CHUNK_BYTES:
            yield chunk
            chunk, held = [], 0
    yield chunk
