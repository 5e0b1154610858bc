"""From the measurements of `validate` to what passes, what calls for caution and what fails."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import Literal

from llm_triage.core.records import Estimate
from llm_triage.evidence.shifts.validation.record import (
    Adjacency,
    Check,
    CheckOutcome,
    CorpusProfile,
    QuestionHeadroom,
)
from llm_triage.render.words import power

HEADROOM = 2  # shuffled tokens must be this many times as perplexing
MANY_COPIES = 0.05  # of the smaller corpus
LENGTH_FACTOR = 1.5


def checks(
    found: Adjacency, adjacent: CorpusProfile, forget: Sequence[CorpusProfile], documents: int
) -> list[Check]:
    """`documents` is the size of the smaller of the adjacent corpus and the forget role."""
    cosines = found.similarity
    return [
        _nearer(
            "similarity",
            f"sim(F,A) = {cosines.forget_adjacent:.3f}, sim(A,G) = {cosines.adjacent_generic:.3f}",
            cosines.over_adjacent_generic,
            "The adjacent text is no nearer to the forget text than to generic text",
        ),
        _nearer(
            "order",
            f"sim(F,A) = {cosines.forget_adjacent:.3f}, sim(F,G) = {cosines.forget_generic:.3f}",
            cosines.over_forget_generic,
            "The generic text is the nearer to the forget text. Two files may be swapped",
        ),
        _fisher(found),
        _headroom(adjacent),
        _duplicates(found, documents),
        _length(adjacent, forget),
    ]


def accuracy_check(found: QuestionHeadroom) -> Check:
    finding = (
        f"{found.accuracy:.1%} of {found.questions:,} adjacent questions right, "
        f"and {found.chance:.1%} by chance"
    )
    if not found.at_chance:
        return Check(code="accuracy", outcome="pass", finding=finding)
    finding += ". Guessing could score that, so keeping it would show nothing"
    return Check(code="accuracy", outcome="fail", finding=finding)


def _nearer(
    code: Literal["similarity", "order"], numbers: str, margin: Estimate, failure: str
) -> Check:
    if margin.mean <= 0:
        return Check(code=code, outcome="fail", finding=f"{numbers}. {failure}")
    if margin.ci95 is None or margin.mean <= margin.ci95:
        finding = f"{numbers}. Other samples could turn that round. Try more --samples"
        return Check(code=code, outcome="caution", finding=finding)
    return Check(code=code, outcome="pass", finding=numbers)


def _fisher(found: Adjacency) -> Check:
    """Never a failure: the paper asks that its margin not be used as a gate."""
    finding = "Margin " + ", ".join(f"{o.margin:+.3f} at k = {o.k:,}" for o in found.fisher)
    if all(overlap.margin > 0 for overlap in found.fisher):
        return Check(code="fisher", outcome="pass", finding=finding)
    finding += ". In this model, a clean gap is weaker evidence of selective unlearning"
    return Check(code="fisher", outcome="caution", finding=finding)


def _headroom(adjacent: CorpusProfile) -> Check:
    real, chance = (power(nll / math.log(10)) for nll in (adjacent.nll, adjacent.nll_shuffled))
    finding = f"Perplexity {real}, and {chance} with the tokens shuffled"
    if adjacent.nll_shuffled - adjacent.nll >= math.log(HEADROOM):
        return Check(code="headroom", outcome="pass", finding=finding)
    finding += ". The model is near chance on the adjacent text, so it has nothing there to lose"
    return Check(code="headroom", outcome="fail", finding=finding)


def _duplicates(found: Adjacency, documents: int) -> Check:
    if not (found.copies or found.near_copies):
        return Check(code="duplicates", outcome="pass", finding="No copy of a forget text")
    outcome: CheckOutcome = "fail" if found.copies >= MANY_COPIES * documents else "caution"
    finding = (
        f"Copies of forget texts: {found.copies:,} in all, and {found.near_copies:,} near or exact "
        "among the samples. Removal should change those, so take them out"
    )
    return Check(code="duplicates", outcome=outcome, finding=finding)


def _length(adjacent: CorpusProfile, forget: Sequence[CorpusProfile]) -> Check:
    lengths = statistics.fmean(corpus.mean_tokens for corpus in forget), adjacent.mean_tokens
    finding = "{:.0f} tokens a forget sample, {:.0f} an adjacent one".format(*lengths)
    if max(lengths) <= LENGTH_FACTOR * min(lengths):
        return Check(code="length", outcome="pass", finding=finding)
    finding += (
        ". A Fisher's size depends on length, so part of the gap may too. "
        f"--max-length {max(round(min(lengths)), 2)} evens them"
    )
    return Check(code="length", outcome="caution", finding=finding)
