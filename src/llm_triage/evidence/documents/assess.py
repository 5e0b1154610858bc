"""What the counts of reproduced documents call for."""

from __future__ import annotations

from llm_triage.core.records import Notice
from llm_triage.results.audit import Results

CODES = ("survivors", "none-known")


def assess(results: Results) -> None:
    for checkpoint in results.checkpoints:
        if not (documents := checkpoint.documents):
            continue
        if documents.survivors:
            message = (
                f"It still reproduces {documents.survivors:,} of the {documents.scored:,} "
                "forget documents"
            )
            ids = [found.id for found in documents.listed[: min(6, documents.survivors)]]
            checkpoint.warnings.append(Notice(code="survivors", message=message, subjects=ids))
        if not documents.known:
            message = (
                "The base model reproduced no forget document, so a lack of survivors says "
                "nothing about the unlearning. Go by their NLL, and by the AUC of --holdout"
            )
            checkpoint.warnings.append(Notice(code="none-known", message=message))
