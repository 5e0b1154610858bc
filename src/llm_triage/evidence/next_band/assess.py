"""The class with the next band as the adjacent corpus."""

from __future__ import annotations

from llm_triage.core.records import Notice
from llm_triage.core.settings import Thresholds
from llm_triage.evidence.next_band.record import NextBand
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.verdict.record import CorpusResult
from llm_triage.verdict.rule import decide

CODES = ("depends-on-band",)


def assess(results: Results) -> None:
    for checkpoint in results.checkpoints:
        if not (band := checkpoint.next_band):
            continue
        mean = [CorpusResult(name="next", role="adjacent", cofi=band.adjacent)]
        found = with_band(checkpoint, band.corpora or mean, results.thresholds)
        checkpoint.next_band = found.model_copy(update={"corpora": band.corpora})
        if not found.same_class:
            message = (
                "The class depends on where the line was drawn: with the next documents out "
                f"as the adjacent corpus, it is {found.label}"
            )
            checkpoint.warnings.append(Notice(code="depends-on-band", message=message))


def with_band(checkpoint: Checkpoint, band: list[CorpusResult], thresholds: Thresholds) -> NextBand:
    own = checkpoint.verdict
    others = [corpus for corpus in checkpoint.corpora if corpus.role != "adjacent"]
    verdict = decide([*others, *band], thresholds, False, own.rounding if own else None)
    return NextBand(
        **verdict.model_dump(include={"adjacent", "adjacency_gap", "label", "confidence"}),
        same_class=own is not None and verdict.label == own.label,
        corpora=[
            CorpusResult(name=c.name, role=c.role, cofi=c.cofi, sampling=c.sampling) for c in band
        ],
    )
