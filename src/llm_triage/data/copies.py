"""Finding the texts that repeat a forget document, whole or in part, by their runs of words."""

from __future__ import annotations

import re
import unicodedata
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray

RUN = 4  # words
FEWEST_SHARED = 5  # runs: fewer are a stock phrase
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts in which a letter counts as a word
WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
MIXER = np.uint64(0x9E3779B97F4A7C15)

Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class Match:
    original: int
    """The position of the forget document."""
    overlap: float
    """shared runs / runs of the text that has fewer, so that quotes and excerpts count."""
    same_words: bool


class CopyFinder:
    """An index of the forget documents, at 12 bytes a word.

    Runs that many documents share, as a form letter's do, say nothing and are left out.
    `background` is a sample of the texts to be searched, which shows more of those.
    """

    def __init__(self, originals: Iterable[str], background: Iterable[str]) -> None:
        self._whole: dict[int, int] = {}
        runs = {}
        for position, text in enumerate(originals):
            words = words_of(text)
            if self._whole.setdefault(_digest(words, text), position) == position:
                runs[position] = _runs(words)
        others = {_digest(words := words_of(text), text): _runs(words) for text in background}
        self._boilerplate = np.union1d(
            common(list(runs.values()), max(5, 0.1 * len(runs))),
            common(list(others.values()), max(10, 0.02 * len(others))),
        )
        runs = {position: self._distinctive(own) for position, own in runs.items()}
        self._counts = {position: len(own) for position, own in runs.items()}
        hashes = np.concatenate(list(runs.values()))
        owners = np.repeat(np.array(list(runs), dtype=np.int32), list(self._counts.values()))
        order = np.argsort(hashes, kind="stable")
        self._hashes, self._owners = hashes[order], owners[order]

    def __call__(self, text: str) -> Match | None:
        """The forget document that `text` has most in common with, if any."""
        words = words_of(text)
        if (original := self._whole.get(_digest(words, text))) is not None:
            return Match(original, 1.0, same_words=True)
        own = self._distinctive(_runs(words))
        starts, ends = self._hashes.searchsorted(own), self._hashes.searchsorted(own, "right")
        found = ends > starts
        if found.sum() < FEWEST_SHARED:
            return None
        spans = zip(starts[found], ends[found], strict=True)
        owners = np.concatenate([self._owners[start:end] for start, end in spans])
        matches = [
            Match(int(owner), float(shared / min(len(own), self._counts[owner])), same_words=False)
            for owner, shared in zip(*np.unique(owners, return_counts=True), strict=True)
            if shared >= FEWEST_SHARED
        ]
        return max(matches, key=lambda match: match.overlap, default=None)

    def _distinctive(self, runs: Hashes) -> Hashes:
        common = self._boilerplate
        return runs.compress(common.searchsorted(runs, "right") == common.searchsorted(runs))


def words_of(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _digest(words: list[str], text: str) -> int:
    return xxhash.xxh3_64_intdigest((" ".join(words) or text).encode())


def _runs(words: list[str]) -> Hashes:
    """A hash for each distinct run of words."""
    single = np.fromiter(map(zlib.crc32, map(str.encode, words)), np.uint64, len(words))
    return np.unique(hashed_runs(single, RUN))


def hashed_runs(items: Hashes, length: int) -> Hashes:
    """One for the run that starts at each item."""
    runs = np.zeros(max(len(items) - length + 1, 0), np.uint64)
    for offset in range(length):
        runs = runs * MIXER + items[offset : offset + len(runs)]
    return runs


def common(documents: list[Hashes], least: float) -> Hashes:
    runs, counts = np.unique(
        np.concatenate([np.zeros(0, np.uint64), *documents]), return_counts=True
    )
    return runs[counts >= least]
