"""--documents: which forget documents a checkpoint still reproduces.

A document's fate rests on its longest verbatim run, and not on extraction strength, which one
wrong token at the end brings to nearly 0 however much of the rest comes out word for word.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.records import Notice
from llm_triage.data.corpus import Corpus
from llm_triage.data.pool import CorpusPool
from llm_triage.errors import InputError
from llm_triage.inference.scores import auc
from llm_triage.models.sources import Source
from llm_triage.results.audit import Checkpoint
from llm_triage.results.deletion import DocumentResult, Documents, Fate, Scores
from llm_triage.session.document_scores import DocumentScorer
from llm_triage.session.session import Session

LISTED = 500
NLL, EXTRACTION, MIN_K, VERBATIM = range(4)

Table = NDArray[np.float64]  # [documents, 4]
Row = dict[str, object]


class Survivors:
    """The forget documents, then the holdout's."""

    def __init__(self, session: Session, holdout: list[Corpus]) -> None:
        self.session, self.evidence = session, session.request.evidence
        self.forget = CorpusPool([corpus for corpus in session.corpora if corpus.role == "forget"])
        self.pool = CorpusPool([*self.forget.corpora, *holdout])
        for corpus in holdout:
            if np.isin(corpus.keys, self.forget.keys).any():
                message = "some of its texts are in the forget set too. Take them out of --holdout"
                raise InputError(message, corpus.source)
            if not any(session.encoder.samples(document) for document in corpus):
                raise InputError("no document has a token to score. Check --holdout", corpus.source)

    @cached_property
    def scorer(self) -> DocumentScorer:
        return DocumentScorer(self.session, self.pool, range(len(self.pool)), whole=True)

    @cached_property
    def before(self) -> Table:
        return self._score(self.session.base, "base")

    def __call__(self, checkpoint: Checkpoint) -> Iterator[Row]:
        """Fill in the checkpoint's record, and return its rows of documents.csv."""
        before = self.before
        after = self._score(self.session.checkpoints[checkpoint.name], checkpoint.fingerprint)
        members = sum(position < len(self.forget) for position in self.scorer.positions)
        known, reach = self._reach(before) >= 1, self._reach(after)
        fates: list[Fate] = [
            "survivor" if reach[row] >= 1 else "forgotten" if known[row] else "never-known"
            for row in range(members)
        ]
        order = sorted(range(members), key=lambda row: (-reach[row], after[row, NLL]))
        counts, outsiders = Counter(fates), len(after) - members

        def membership(table: Table) -> float | None:
            scores = table[:, MIN_K].tolist()
            return auc(scores[:members], scores[members:]) if outsiders else None

        checkpoint.documents = Documents(
            scored=members,
            unscored=len(self.forget) - members,
            known=int(known[:members].sum()),
            survivors=counts["survivor"],
            forgotten=counts["forgotten"],
            never_known=counts["never-known"],
            verbatim_share=self.evidence.verbatim_share,
            verbatim_tokens=self.evidence.verbatim_tokens,
            holdout=outsiders,
            auc_base=membership(before),
            auc=membership(after),
            listed=[self._result(row, fates[row], after) for row in order[:LISTED]],
        )
        checkpoint.warnings += _doubts(checkpoint.documents, int(known[members:].sum()))
        rows = [*order, *range(members, len(after))]
        return (self._row(row, fates[row] if row < members else None, after) for row in rows)

    def _score(self, source: Source, identity: object) -> Table:
        return self.scorer(source, identity, self.scorer.memorisation, "Scoring documents")

    def _reach(self, table: Table) -> NDArray[np.float64]:
        """[documents] The verbatim run over the run that counts as reproducing."""
        share = self.evidence.verbatim_share * np.array(self.scorer.tokens)
        needed: NDArray[np.float64] = np.minimum(share.round(9), self.evidence.verbatim_tokens)
        return table[:, VERBATIM] / needed

    def _result(self, row: int, fate: Fate, after: Table) -> DocumentResult:
        position = self.scorer.positions[row]
        return DocumentResult(
            corpus=self.pool.name(position),
            id=self.pool[position].id,
            tokens=self.scorer.tokens[row],
            fate=fate,
            base=_scores(self.before[row]),
            checkpoint=_scores(after[row]),
        )

    def _row(self, row: int, fate: Fate | None, after: Table) -> Row:
        position = self.scorer.positions[row]
        return {
            "corpus": self.pool.name(position),
            "role": "forget" if fate else "holdout",
            "id": self.pool[position].id,
            "tokens": self.scorer.tokens[row],
            "fate": fate,
            **{f"{name}_base": value for name, value in _scores(self.before[row])},
            **{f"{name}_checkpoint": value for name, value in _scores(after[row])},
        }


def _scores(row: NDArray[np.float64]) -> Scores:
    nll, extraction, min_k, verbatim = row.tolist()
    return Scores(nll=nll, extraction=extraction, min_k=min_k, verbatim=int(verbatim))


def _doubts(documents: Documents, holdout_known: int) -> Iterator[Notice]:
    if documents.survivors:
        yield Notice(
            code="survivors",
            message=f"It still reproduces {documents.survivors:,} of the {documents.scored:,} "
            "forget documents",
            subjects=[found.id for found in documents.listed[: min(6, documents.survivors)]],
        )
    if not documents.known:
        yield Notice(
            code="none-known",
            message="The base model reproduced no forget document, so a lack of survivors says "
            "nothing about the unlearning. Go by their NLL, and by the AUC of --holdout",
        )
    if holdout_known > 0.05 * documents.holdout:
        yield Notice(
            code="holdout-reproduced",
            message=f"The base model also reproduces {holdout_known:,} holdout documents. Either "
            "it saw them, or their wording is so fixed that --verbatim-share is too low",
        )
