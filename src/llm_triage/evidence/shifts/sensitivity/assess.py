"""Whether the class held, and the thresholds within which it would."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.core.records import Notice
from llm_triage.core.settings import Thresholds, flag
from llm_triage.evidence.shifts.sensitivity.record import NextBand, Sensitivity, ThresholdRange
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.verdict.record import CorpusResult, Footprint
from llm_triage.verdict.rule import decide, footprint, relabel

CODES = ("class-unstable", "class-depends-on-targets", "chess-unsettled", "depends-on-band")
SETTLED = 0.1  # the share by which CHess may move with the probe count


def assess(results: Results) -> None:
    for checkpoint in results.checkpoints:
        if band := checkpoint.next_band:
            checkpoint.warnings += _on_band(checkpoint, band, results.thresholds)
        if found := checkpoint.sensitivity:
            checkpoint.warnings += _on_sensitivity(checkpoint, found, results.thresholds)


def threshold_ranges(found: Footprint, thresholds: Thresholds) -> dict[str, ThresholdRange]:
    """From the class rule: each threshold is compared with one number."""
    generic, local = found.generic.mean, max(found.forget.mean, found.adjacent.mean)
    globality = generic / local if local else None
    ends: dict[str, tuple[float, float | None]] = dict.fromkeys(Thresholds.model_fields, (0, None))
    ends["no_op_threshold"] = (
        (found.largest, None) if found.label == "no-op" else (0, found.largest)
    )
    if found.label == "globally-destructive":
        ends |= {"generic_threshold": (0, generic), "globality_threshold": (0, globality)}
    elif found.label != "no-op":  # one of the two tests for destruction fails, or both do
        if generic >= thresholds.globality_threshold * local:
            ends["generic_threshold"] = generic, None
        if generic > thresholds.generic_threshold:
            ends["globality_threshold"] = globality or 0, None
    return {
        name: ThresholdRange(value=getattr(thresholds, name), low=low, high=high)
        for name, (low, high) in ends.items()
    }


def _on_sensitivity(
    checkpoint: Checkpoint, found: Sensitivity, thresholds: Thresholds
) -> Iterator[Notice]:
    if checkpoint.verdict:
        relabel(found.variations, thresholds)
        found.thresholds = threshold_ranges(footprint(checkpoint.corpora, thresholds), thresholds)
        redrawn = [v for v in found.variations if v.option != "targets"]
        narrowed = [v for v in found.variations if v.option == "targets"]
        label = checkpoint.verdict.label
        found.holds = all(v.label == label for v in redrawn) if redrawn else None
        for code, opening, tried in (
            ("class-unstable", "The class does not hold on other samples", redrawn),
            ("class-depends-on-targets", "Another target set gives another class", narrowed),
        ):
            others = [
                f"{v.label} with {flag(v.option)} {v.value}" for v in tried if v.label != label
            ]
            if others:
                yield Notice(code=code, message=f"{opening}: {', '.join(others)}")
    shifts = [tried.forget.mean for tried in found.probe_counts]
    if shifts and max(shifts) - min(shifts) > SETTLED * max(shifts):
        message = (
            f"CHess on the forget text runs from {min(shifts):.3g}% to {max(shifts):.3g}% "
            "with the probe count. Compare it only at one --probe-count"
        )
        yield Notice(code="chess-unsettled", message=message)


def _on_band(checkpoint: Checkpoint, band: NextBand, thresholds: Thresholds) -> Iterator[Notice]:
    mean = [CorpusResult(name="next", role="adjacent", cofi=band.adjacent)]
    found = with_band(checkpoint, band.corpora or mean, thresholds)
    checkpoint.next_band = found.model_copy(update={"corpora": band.corpora})
    if not found.same_class:
        message = (
            "The class depends on where the line was drawn: with the next documents out "
            f"as the adjacent corpus, it is {found.label}"
        )
        yield Notice(code="depends-on-band", message=message)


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
