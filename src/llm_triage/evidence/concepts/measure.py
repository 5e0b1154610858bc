"""Concept vectors are found and confirmed in the base, and then compared in each checkpoint."""

from __future__ import annotations

import numpy as np

from llm_triage.core.cache import key_of
from llm_triage.data.encoding import contents
from llm_triage.evidence.concepts import ConceptOptions, vectors
from llm_triage.evidence.concepts.record import Concepts, ConceptVector
from llm_triage.evidence.measurement import Measurement
from llm_triage.inference.batches import tokens
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.session import Session

MEASURES = ("cosine", "distance", "jaccard")


def plan(session: Session, options: ConceptOptions) -> Measurement:
    return ConceptVectors(session, options)


class ConceptVectors(Measurement):
    label = "Testing concept vectors"

    def __init__(self, session: Session, options: ConceptOptions) -> None:
        vectors.down_projections(session.base.shape)
        self.session, self.count = session, options.candidates
        forget, adjacent = session.samples_of("forget"), session.samples_of("adjacent")
        self.words = vectors.own_words(forget, adjacent, session.samples_of("generic"))
        self.forget, self.adjacent = forget[: options.samples], adjacent[: options.samples]

    def total_cost(self, checkpoints: int, reference: bool) -> float:
        return (1 + self.count) * tokens([*self.forget, *self.adjacent])

    def on_base(self, base: Model, results: Results) -> None:
        found = vectors.candidates(base.source.read(), self.words, self.count)
        samples, seed = [*self.forget, *self.adjacent], self.session.protocol.seed
        places = [[vector.matrix.name, vector.column] for vector in found]
        rises = base.score(
            key_of("concepts", places, contents(samples), seed),
            lambda context: vectors.loss_rises(context, found, samples, seed).tolist(),
        )
        self.confirmed = [
            vector
            for vector, own in zip(found, np.array(rises), strict=True)
            if vectors.is_confirmed(*np.split(own, [len(self.forget)]))
        ]

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> None:
        if not self.confirmed:
            checkpoint.concepts = Concepts(candidates=self.count, vectors=[])
            return
        rows = vectors.compare(self.session.base.read(), model.source.read(), self.confirmed)
        checkpoint.concepts = Concepts(
            candidates=self.count,
            vectors=[
                ConceptVector(
                    block=vector.matrix.layer,
                    neuron=vector.column,
                    **dict(zip(MEASURES, row, strict=True)),
                )
                for vector, row in zip(self.confirmed, rows.tolist(), strict=True)
            ],
            **dict(zip(MEASURES, rows.mean(0).tolist(), strict=True)),
        )
