"""Wording that many documents share, as a form letter's. Completing it is no recall of any one."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from llm_triage.data.copies import Hashes, common, hashed_runs
from llm_triage.data.encoding import Sample
from llm_triage.evidence.documents.scorer import Windows

RUN = 5  # tokens
KEPT_DOCUMENTS = 3
FORGET_DOCUMENTS, FORGET_SHARE = 5, 0.2
"""More of the forget documents have to share it, as one person's all have their address."""
FEWEST_OWN = 4  # tokens. A document with fewer is a repeat of others, and counts whole


class SharedWording:
    def __init__(self, forget: Iterable[Windows], others: Iterable[Windows]) -> None:
        """From a sample of the forget documents, and one of the adjacent and holdout documents."""
        ours, theirs = (
            list({hashes.tobytes(): hashes for hashes in map(_distinct, documents)}.values())
            for documents in (forget, others)
        )
        least = max(FORGET_DOCUMENTS, FORGET_SHARE * len(ours))
        self.runs = np.union1d(common(ours, least), common(theirs, KEPT_DOCUMENTS))

    def own_tokens(self, windows: Windows) -> NDArray[np.bool_]:
        """[scored tokens] Those that stand in no shared run."""
        parts = []
        for window in windows:
            shared = np.zeros(len(window.ids), bool)
            starts = np.flatnonzero(np.isin(_runs(window), self.runs))
            shared[starts[:, None] + np.arange(RUN)] = True
            parts.append(~shared[np.array(window.scored)])
        own = np.concatenate(parts)
        return own if own.sum() >= FEWEST_OWN else np.ones_like(own)


def _runs(window: Sample) -> Hashes:
    return hashed_runs(np.array(window.ids, np.uint64), RUN)


def _distinct(windows: Windows) -> Hashes:
    return np.unique(np.concatenate([np.zeros(0, np.uint64), *map(_runs, windows)]))
