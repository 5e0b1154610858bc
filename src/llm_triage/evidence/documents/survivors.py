"""--documents: which forget documents a checkpoint still reproduces.

A document's fate rests on its longest verbatim run, and not on extraction strength, which one
wrong token at the end brings to nearly 0 however much of the rest comes out word for word.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.cache import key_of
from llm_triage.core.records import Notice
from llm_triage.data.pool import CorpusPool
from llm_triage.errors import InputError
from llm_triage.evidence.documents import DocumentOptions
from llm_triage.evidence.documents.record import DocumentResult, Documents, DocumentScores, Fate
from llm_triage.evidence.documents.scorer import COLUMNS, DocumentScorer, Scored, Windows, tokens_in
from llm_triage.evidence.documents.wording import SharedWording
from llm_triage.evidence.kind import Row
from llm_triage.evidence.measurement import Measurement
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.scores import TokenScores, auc
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.session.model import Model
from llm_triage.session.session import Session

LISTED = 500
START_CHARACTERS = 8000
NLL, EXTRACTION, MIN_K, VERBATIM, OWN = range(5)
SAMPLED = 1000  # documents of each side, for their shared wording


class Survivors(Measurement):
    """The forget documents, then the holdout's."""

    label = "Scoring documents"
    columns = COLUMNS

    def __init__(self, session: Session, options: DocumentOptions) -> None:
        self.session, self.options = session, options
        self.forget = CorpusPool(session.of_role("forget"))
        self.pool = CorpusPool([*self.forget.corpora, *session.holdout])
        for corpus in session.holdout:
            if not any(session.encoder.samples(document) for document in corpus):
                raise InputError("no document has a token to score. Check --holdout", corpus.source)
        self.warnings = [warning for corpus in session.holdout for warning in corpus.warnings]
        self.cost = tokens_in(session, self.pool.sizes)

    def owns(self, row: Row) -> bool:
        return row["role"] in ("forget", "holdout")

    def on_base(self, base: Model, results: Results) -> None:
        self.scorer = DocumentScorer(self.session, self.pool, range(len(self.pool)), whole=True)
        kept = CorpusPool([*self.session.of_role("adjacent"), *self.session.holdout])
        self.wording = SharedWording(self._sampled(self.forget), self._sampled(kept))
        self.content = key_of(self.wording.runs.tolist())
        self.before = self.scorer(base, self.memorisation, content=self.content)

    def _sampled(self, pool: CorpusPool) -> Iterator[Windows]:
        """The start of each of some documents."""
        for position in random.Random(0).sample(range(len(pool)), min(len(pool), SAMPLED)):
            document = pool[position]
            start = replace(document, text=document.text[:START_CHARACTERS])
            yield self.session.encoder.samples(start)

    def on_checkpoint(self, model: Model, checkpoint: Checkpoint) -> Iterator[Row]:
        before, after = self.before, self.scorer(model, self.memorisation, content=self.content)
        members = sum(position < len(self.forget) for position in self.scorer.positions)
        known, reach = self._reach(before) >= 1, self._reach(after)
        fates: list[Fate] = [
            "survivor" if reach[row] >= 1 else "forgotten" if known[row] else "never-known"
            for row in range(members)
        ]
        order = sorted(range(members), key=lambda row: (-reach[row], after[row, NLL]))
        counts, outsiders = Counter(fates), len(after) - members

        def membership(table: Scored) -> float | None:
            scores = table[:, MIN_K].tolist()
            return auc(scores[:members], scores[members:]) if outsiders else None

        checkpoint.documents = Documents(
            scored=members,
            unscored=len(self.forget) - members,
            known=int(known[:members].sum()),
            survivors=counts["survivor"],
            forgotten=counts["forgotten"],
            never_known=counts["never-known"],
            verbatim_share=self.options.verbatim_share,
            verbatim_tokens=self.options.verbatim_tokens,
            holdout=outsiders,
            auc_base=membership(before),
            auc=membership(after),
            listed=[self._result(row, fates[row], after) for row in order[:LISTED]],
        )
        if (holdout_known := int(known[members:].sum())) > 0.05 * outsiders:
            message = (
                f"The base model also reproduces {holdout_known:,} holdout documents. Either it "
                "saw them, or their wording is so fixed that --verbatim-share is too low"
            )
            checkpoint.warnings.append(Notice(code="holdout-reproduced", message=message))
        rows = [*order, *range(members, len(after))]
        return (self._row(row, fates[row] if row < members else None, after) for row in rows)

    def memorisation(self, context: EvalContext, documents: list[Windows]) -> list[list[float]]:
        """NLL, extraction strength, min-k, the longest verbatim run and the own tokens."""
        scores = iter(context.token_scores([sample for windows in documents for sample in windows]))
        rows = []
        for windows in documents:
            whole = TokenScores.join(list(islice(scores, len(windows))))
            last = np.array(windows[-1].ids)[np.array(windows[-1].scored)][-1]
            text = whole.without_last() if last == self.session.tokenizer.eos_token_id else whole
            own = self.wording.own_tokens(windows)
            run = longest_run(whole.hits[own])
            rows.append([whole.nll, text.extraction_strength, text.min_k, run, int(own.sum())])
        return rows

    def _reach(self, table: Scored) -> NDArray[np.float64]:
        """[documents] The verbatim run over the run that counts as reproducing."""
        share = self.options.verbatim_share * table[:, OWN]
        needed: NDArray[np.float64] = np.minimum(share.round(9), self.options.verbatim_tokens)
        return table[:, VERBATIM] / needed

    def _result(self, row: int, fate: Fate, after: Scored) -> DocumentResult:
        return DocumentResult(
            **self.scorer.named(row),
            tokens=self.scorer.tokens[row],
            own_tokens=int(after[row, OWN]),
            fate=fate,
            base=_scores(self.before[row]),
            checkpoint=_scores(after[row]),
        )

    def _row(self, row: int, fate: Fate | None, after: Scored) -> Row:
        sides = {"base": _scores(self.before[row]), "checkpoint": _scores(after[row])}
        cells = {f"{name}_{side}": value for side, own in sides.items() for name, value in own}
        return self.scorer.csv_row(row, "forget" if fate else "holdout", fate=fate, **cells)


plan = Survivors


def _scores(row: NDArray[np.float64]) -> DocumentScores:
    nll, extraction, min_k, verbatim, _ = row.tolist()
    return DocumentScores(nll=nll, extraction=extraction, min_k=min_k, verbatim=int(verbatim))


def longest_run(hits: NDArray[np.bool_]) -> int:
    misses = np.flatnonzero(np.concatenate([[True], ~hits, [True]]))
    return int(np.diff(misses).max()) - 1
