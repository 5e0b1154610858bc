"""The collateral map: each retained document's change in NLL, by its likeness to the forget set."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.statistics import estimate
from llm_triage.data.pool import CorpusPool, Positions
from llm_triage.errors import InputError
from llm_triage.evidence.documents import CollateralOptions
from llm_triage.evidence.documents.record import Collateral, Hit, Ring
from llm_triage.evidence.documents.scorer import COLUMNS, DocumentScorer, Windows, tokens_in
from llm_triage.evidence.kind import Row
from llm_triage.evidence.measurement import Measurement
from llm_triage.inference.prompts import EvalContext
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.nulls import random_model
from llm_triage.session.retain import plan_survey
from llm_triage.session.session import Session

WORST, PLOTTED = 20, 600
RINGS_A_COSINE, FEWEST_IN_RING = 10, 8
NOTABLE = 0.05  # nats a token: 5% more perplexity

Values = NDArray[np.float64]


class CollateralMap(Measurement):
    label = "Mapping collateral"
    columns = COLUMNS

    def __init__(self, session: Session, options: CollateralOptions) -> None:
        self.session, self.most, self._survey = session, options.documents, plan_survey(session)
        earlier = session.request.earlier
        self.role = "retain" if session.chosen or (earlier and earlier.choice) else "adjacent"
        adjacent = CorpusPool(session.of_role("adjacent"))
        sizes = (session.chosen.survey.pool if session.chosen else adjacent).sizes[: self.most]
        self.cost = min(tokens_in(session, sizes), self.most * session.protocol.max_length)

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        return self.cost * (1 + 2 * checkpoints)  # each has a random control

    def owns(self, row: Row) -> bool:
        return row["role"] in ("retain", "adjacent")

    def on_base(self, base: Model, results: Results) -> None:
        self.survey = survey = self._survey()
        seed = self.session.protocol.seed
        nearest_first = select(survey.similarity.max(1), survey.originals(), self.most, seed)
        self.scorer = DocumentScorer(self.session, survey.pool, nearest_first.tolist(), whole=False)
        if not self.scorer.positions:
            raise InputError("every retained document is too short, or a copy of a forget document")
        self.before = self.scorer(base, mean_nll)[:, 0]

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> Iterator[Row]:
        pool, positions, before = self.survey.pool, self.scorer.positions, self.before
        after, random = self.scorer(model, mean_nll)[:, 0], None
        if control_model := random_model(model):
            random = self.scorer(control_model, mean_nll)[:, 0]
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
                    **self.scorer.named(row),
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
            self.scorer.csv_row(
                row,
                self.role,
                similarity=float(similarity[row]),
                nll_base=float(before[row]),
                nll_checkpoint=float(after[row]),
                nll_control=None if random is None else float(random[row]),
            )
            for row in range(len(positions))
        )


plan = CollateralMap


def mean_nll(context: EvalContext, documents: list[Windows]) -> list[list[float]]:
    return [[scores.nll] for scores in context.token_scores([first for (first,) in documents])]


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
