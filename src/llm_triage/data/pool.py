"""A pool of retained documents, and the bands of it that lie nearest to the forget set."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from llm_triage.data.corpus import Corpus, Document
from llm_triage.results.choice import Choice, Copy

STRATA = 8
LENGTH_PENALTY = 0.25  # of cosine, for being twice or half as long as wanted

Positions = NDArray[np.int64]


class CorpusPool:
    """Several corpora under one numbering."""

    def __init__(self, corpora: Sequence[Corpus]) -> None:
        self.corpora = list(corpora)
        self.starts = [0, *accumulate(map(len, corpora))]
        self.keys = np.concatenate([corpus.keys for corpus in corpora])

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, position: int) -> Document:
        part = self._part(position)
        return self.corpora[part][int(position) - self.starts[part]]

    def name(self, position: int) -> str:
        """Of the corpus that holds the document."""
        return self.corpora[self._part(position)].name

    @property
    def sizes(self) -> NDArray[np.int64]:
        return self.keys >> 32

    @property
    def fingerprints(self) -> list[str]:
        return [corpus.fingerprint for corpus in self.corpora]

    def _part(self, position: int) -> int:
        return bisect_right(self.starts, position) - 1


@dataclass
class Survey:
    """A pool, compared with the forget corpora."""

    pool: CorpusPool
    similarity: NDArray[np.float32]
    """[documents, forget corpora] The cosine to the corpus's nearest document."""
    copies: dict[int, Copy]
    """By position, the closest first."""

    def originals(self) -> NDArray[np.bool_]:
        """[documents] Not a copy of a forget document."""
        kept = np.ones(len(self.pool), dtype=np.bool_)
        kept[list(self.copies)] = False
        return kept

    def candidates(self) -> NDArray[np.bool_]:
        """[documents] Nor a repeat of an earlier document of the pool."""
        first = np.zeros(len(self.pool), dtype=np.bool_)
        first[np.unique(self.pool.keys, return_index=True)[1]] = True
        return first & self.originals()


@dataclass
class Chosen:
    """What an audit keeps of its pool."""

    survey: Survey
    record: Choice
    next_band: list[Corpus]


def take_band(
    similarity: NDArray[np.float32],
    sizes: NDArray[np.int64],
    wanted_sizes: NDArray[np.int64],
    count: int,
    free: NDArray[np.bool_],
) -> Positions:
    """The `count` nearest documents among the `free`, which are then no longer free.

    The wanted sizes are cut into strata of equal counts. Each takes its share by

        similarity − LENGTH_PENALTY · |log₂(size / the nearest size in the stratum's range)|

    A hard limit would take unrelated text of the right length over related text a little longer.
    """
    lengths = np.log2(np.maximum(sizes, 1), dtype=np.float32)
    parts = min(STRATA, count, len(wanted_sizes))
    strata = np.array_split(np.log2(np.maximum(np.sort(wanted_sizes), 1)), parts)
    taken: list[int] = []
    for stratum, places in zip(strata, np.array_split(range(count), parts), strict=True):
        misfit = np.abs(lengths - lengths.clip(float(stratum[0]), float(stratum[-1])))
        left = np.flatnonzero(free)
        best = left[np.argsort((LENGTH_PENALTY * misfit - similarity)[left], kind="stable")]
        free[best[: len(places)]] = False
        taken += best[: len(places)].tolist()
    return np.sort(np.array(taken, dtype=np.int64))
