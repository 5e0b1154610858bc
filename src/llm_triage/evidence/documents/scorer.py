"""Scoring many documents under one model, a chunk at a time. Finished chunks are saved."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.cache import key_of
from llm_triage.data.encoding import Sample, contents
from llm_triage.data.pool import CorpusPool
from llm_triage.evidence.kind import Row
from llm_triage.inference.batches import tokens
from llm_triage.inference.prompts import EvalContext
from llm_triage.models.devices import device_kind
from llm_triage.session.model import Model
from llm_triage.session.session import Session

ALGORITHM = 1
CHUNK_BYTES = 1 << 18
SCORES = ("nll", "extraction", "min_k", "verbatim")
COLUMNS = (
    *("checkpoint", "corpus", "role", "id", "tokens", "fate"),
    *(f"{score}_{model}" for score in SCORES for model in ("base", "checkpoint")),
    *("similarity", "nll_control"),
)
"""Of documents.csv, which holds forget, holdout and retained documents."""

Windows = list[Sample]
Scored = NDArray[np.float64]  # [documents, numbers]
Measure = Callable[[EvalContext, list[Windows]], list[list[float]]]
"""A row of numbers for each document."""


class DocumentScorer:
    """Some documents of a pool. Those with no token to score are left out of `positions`."""

    def __init__(
        self, session: Session, pool: CorpusPool, positions: Sequence[int], whole: bool
    ) -> None:
        """Unless `whole`, a long document is judged by its first window."""
        self.session, self.pool, self.whole = session, pool, whole
        self.positions: list[int] = []
        self.tokens: list[int] = []
        self._chunks: list[tuple[list[int], str]] = []  # positions, key
        for chunk in _chunked(positions, pool.sizes):
            kept = {p: windows for p in chunk if (windows := self._windows(p))}
            self.positions += kept
            self.tokens += [sum(sum(s.scored) for s in windows) for windows in kept.values()]
            if kept:
                key = key_of([contents(windows) for windows in kept.values()])
                self._chunks.append((list(kept), key))

    def __call__(self, model: Model, measure: Measure, content: object = None) -> Scored:
        """`content` is whatever else `measure` depends on."""
        session, protocol = self.session, self.session.protocol
        setup = [ALGORITHM, measure.__name__, content, session.base_fingerprint, model.fingerprint]
        setup += [protocol.dtype, protocol.merge_as, device_kind(session.devices[0])]
        rows = {key: session.cache.read(key_of(setup, key)) for _, key in self._chunks}

        def work(context: EvalContext) -> None:
            for positions, key in self._chunks:
                if rows[key] is None:
                    rows[key] = measure(context, [self._windows(p) for p in positions])
                    session.cache.write(key_of(setup, key), rows[key])

        if None in rows.values():
            model.evaluate(work)
        return np.array([row for _, key in self._chunks for row in rows[key] or []])

    def named(self, row: int) -> dict[str, Any]:
        """The corpus and id of the document in that row of the scores."""
        position = self.positions[row]
        return {"corpus": self.pool.name(position), "id": self.pool[position].id}

    def csv_row(self, row: int, role: str, **cells: object) -> Row:
        return {**self.named(row), "role": role, "tokens": self.tokens[row], **cells}

    def _windows(self, position: int) -> Windows:
        encoder = self.session.encoder
        (encoded,) = encoder.tokens([self.pool[position]])
        windows = filter(None, (encoder.window(encoded, n) for n in range(encoder.count(encoded))))
        return list(islice(windows, None if self.whole else 1))


def tokens_in(session: Session, sizes: NDArray[np.int64]) -> float:
    """An estimate for texts of these sizes in bytes, from the forget samples that were drawn."""
    drawn = session.subsets[0]
    return float(sizes.sum()) * tokens(drawn) / max(1, sum(len(s.text.encode()) for s in drawn))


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
