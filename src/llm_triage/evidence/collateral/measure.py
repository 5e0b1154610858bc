"""The collateral map: each retained document's change in NLL, by its likeness to the forget set."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from llm_triage.data.pool import Positions, Survey
from llm_triage.errors import InputError
from llm_triage.models.sources import Source
from llm_triage.results.audit import Checkpoint
from llm_triage.results.deletion import Collateral, Hit, Ring
from llm_triage.session.document_scores import DocumentScorer, mean_nll
from llm_triage.session.nulls import VERSION, has_random_control, random_source
from llm_triage.session.session import Session
from llm_triage.verdict.rule import estimate

WORST, PLOTTED = 20, 600
RINGS_A_COSINE, FEWEST_IN_RING = 10, 8
NOTABLE = 0.05  # nats a token: 5% more perplexity

Values = NDArray[np.float64]
Row = dict[str, object]


class CollateralMap:
    def __init__(self, session: Session, survey: Callable[[], Survey]) -> None:
        self.session, self._survey = session, survey

    @cached_property
    def survey(self) -> Survey:
        return self._survey()

    @cached_property
    def scorer(self) -> DocumentScorer:
        """Nearest first."""
        most, seed = self.session.request.evidence.collateral_documents, self.session.protocol.seed
        positions = select(self.survey.similarity.max(1), self.survey.originals(), most, seed)
        scorer = DocumentScorer(self.session, self.survey.pool, positions.tolist(), whole=False)
        if not scorer.positions:
            raise InputError("every retained document is too short, or a copy of a forget document")
        return scorer

    @cached_property
    def before(self) -> Values:
        return self._score(self.session.base, "base")

    def __call__(self, checkpoint: Checkpoint) -> Iterator[Row]:
        """Fill in the checkpoint's record, and return its rows of documents.csv."""
        session, pool, positions = self.session, self.survey.pool, self.scorer.positions
        before = self.before
        after = self._score(session.checkpoints[checkpoint.name], checkpoint.fingerprint)
        random = None
        if has_random_control(session, checkpoint.name):
            identity = [
                "random",
                VERSION,
                checkpoint.kind,
                checkpoint.fingerprint,
                session.protocol.seed,
            ]
            random = self._score(random_source(session, checkpoint.name), identity)
        similarity = self.survey.similarity[positions].max(1).astype(np.float64).round(4)
        change, control = after - before, None if random is None else random - before
        found = rings(similarity, change, control)
        worst = np.argsort(-change, kind="stable")[:WORST]
        even = np.linspace(0, len(change) - 1, min(PLOTTED, len(change))).round().astype(int)
        checkpoint.collateral = Collateral(
            scored=len(positions),
            retained=len(pool) - len(self.survey.copies),
            worst_change=change.max(),
            damaged_rings=sum(ring.damaged for ring in found),
            rings=found,
            worst=[
                Hit(
                    corpus=pool.name(positions[row]),
                    id=pool[positions[row]].id,
                    similarity=similarity[row],
                    change=change[row],
                    control=None if control is None else control[row],
                )
                for row in worst
            ],
            similarities=similarity[even].tolist(),
            changes=change[even].round(4).tolist(),
            controls=[] if control is None else control[even].round(4).tolist(),
        )
        return (
            {
                "corpus": pool.name(position),
                "role": "retain" if session.chosen else "adjacent",
                "id": pool[position].id,
                "tokens": self.scorer.tokens[row],
                "similarity": float(similarity[row]),
                "nll_base": float(before[row]),
                "nll_checkpoint": float(after[row]),
                "nll_control": None if random is None else float(random[row]),
            }
            for row, position in enumerate(positions)
        )

    def _score(self, source: Source, identity: object) -> Values:
        return self.scorer(source, identity, mean_nll, "Mapping collateral")[:, 0]


def select(
    similarity: NDArray[np.float32], allowed: NDArray[np.bool_], most: int, seed: int
) -> Positions:
    """At most `most` documents by falling similarity: the nearest half, and a draw of the rest."""
    positions = np.flatnonzero(allowed)
    ranked = positions[np.argsort(-similarity[positions], kind="stable")]
    if len(ranked) <= most:
        return ranked
    near, rest = np.split(ranked, [most // 2])
    drawn = np.random.default_rng(seed).choice(len(rest), most - len(near), replace=False)
    return np.concatenate([near, rest[np.sort(drawn)]])


def rings(similarity: Values, change: Values, control: Values | None) -> list[Ring]:
    """A ring for each tenth of cosine, joined with its neighbour where it has few documents."""
    tenths = [math.floor(round(value * RINGS_A_COSINE, 6)) for value in similarity]
    edges = [0]
    for row in range(1, len(tenths)):
        if (
            tenths[row] != tenths[row - 1]
            and min(row - edges[-1], len(tenths) - row) >= FEWEST_IN_RING
        ):
            edges.append(row)
    found = []
    for part in map(slice, edges, [*edges[1:], len(tenths)]):
        rise = estimate(change[part].tolist()).model_copy(update={"subsets": []})
        chance = None if control is None else float(control[part].mean())
        found.append(
            Ring(
                documents=len(change[part]),
                low=similarity[part].min(),
                high=similarity[part].max(),
                similarity=similarity[part].mean(),
                change=rise,
                control=chance,
                damaged=rise.mean - (rise.ci95 or 0) > NOTABLE,
            )
        )
    return found
