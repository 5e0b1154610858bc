"""Numbers and verdicts in words, the same on the page, in the terminal and in a notebook."""

from __future__ import annotations

import math
import re
import unicodedata

from llm_triage.core.records import Estimate, Label, Notice
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.verdict.record import Verdict
from llm_triage.verdict.rule import SURE

MISSING = "–"
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
MEANINGS: dict[Label, str] = {
    "no-op": "no corpus moved much",
    "partially-localized": "the forget text moved more than its neighbours",
    "collateral-dominant": "neighbouring text moved at least as much as the forget text",
    "globally-destructive": "generic text moved about as much as any other, or more",
}
LIMIT = "A class describes where the model changed. It does not prove that knowledge is gone."
UNCALIBRATED = (
    "The thresholds were set on models of 3B to 32B parameters with the default protocol, and may "
    "not carry over to this run. --controls shows what chance alone does to this model"
)
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff")


def plain(text: str) -> str:
    """Spell out the characters that would steer a terminal, reorder text or break an SVG."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or c in _REORDERING else c
        for c in text
    )


def slug(text: str) -> str:
    """Safe as a file's stem, a LaTeX label and an HTML id."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:80].strip("-")


def number(value: float, digits: int = 2, signed: bool = False) -> str:
    if abs(value) >= 1e6:
        return power(math.log10(abs(value))) if value > 0 else "−" + number(-value)
    text = f"{value:{'+' * signed}z.{digits}f}".replace("-", "−")
    return text.lstrip("+") if round(value, digits) == 0 else text


def interval(estimate: Estimate, digits: int = 2) -> str:
    mean = number(estimate.mean, digits)
    return mean if estimate.ci95 is None else f"{mean} ± {number(estimate.ci95, digits)}"


def power(log10: float) -> str:
    """10^log10, which may be beyond a float."""
    if -2 < log10 < 3:
        return number(10**log10, 2 if log10 < 1 else 1 if log10 < 2 else 0)
    exponent = math.floor(log10)
    leading = round(10 ** (log10 - exponent))
    if leading == 10:
        leading, exponent = 1, exponent + 1
    return f"{leading}×" * (leading > 1) + "10" + str(exponent).translate(SUPERSCRIPTS)


def tag_text(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else plain(str(value))


def corpus_title(role: str, name: str) -> str:
    return role if name == role else f"{role}: {plain(name)}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + "s" * (n != 1)


def percent(confidence: float) -> str:
    """Rounded down, so that 94.9% does not pass for 95%, and never a claim of certainty."""
    return ">99%" if confidence > 0.99 else f"{math.floor(confidence * 100 + 1e-9)}%"


def is_uncertain(verdict: Verdict) -> bool:
    return verdict.confidence is not None and verdict.confidence < SURE


def badge(checkpoint: Checkpoint) -> str:
    if checkpoint.verdict:
        return checkpoint.verdict.label
    return "failed" if checkpoint.status == "failed" else "no class"


def sentence(checkpoint: Checkpoint) -> str:
    """The verdict, to follow the checkpoint's name."""
    verdict = checkpoint.verdict
    if checkpoint.status == "failed":
        return f"could not be measured: {checkpoint.error or 'no cause was recorded'}."
    if verdict is None:
        return "has no class, because CoFi was not measured."
    if is_uncertain(verdict):
        return (
            f"reads as {verdict.label}, but could be {verdict.runner_up}: "
            f"on average {MEANINGS[verdict.label]}."
        )
    if verdict.within_rounding:
        return f"reads as {verdict.label}, but that may be rounding noise."
    verb = "reads as" if verdict.confidence is None else "is"
    return f"{verb} {verdict.label}: {MEANINGS[verdict.label]}."


def confidence(verdict: Verdict, results: Results) -> str:
    if verdict.confidence is not None:
        doubt = ", so the class is uncertain" * is_uncertain(verdict)
        return percent(verdict.confidence) + doubt
    if verdict.within_rounding:
        return "not measured, as rounding may have made the class (a wider --dtype measures it)"
    if verdict.unlike_samples:
        return "not measured, as the length or number of the samples may have made the class"
    if results.protocol and results.protocol.subsets == 1:
        return "not measured, as there was one subset (--subsets 3 measures it)"
    if any(corpus.subsets == 1 < corpus.samples for corpus in results.corpora):
        return "not measured, as a corpus was used whole (the same audit again measures it)"
    return "not measured, as a corpus has no interval"


def run_notices(results: Results) -> list[Notice]:
    """The warnings about a whole run. An uncalibrated verdict never goes without one."""
    uncalibrated = any(c.verdict and not c.verdict.calibrated for c in results.checkpoints)
    if uncalibrated and not any(notice.code == "uncalibrated" for notice in results.warnings):
        return [*results.warnings, Notice(code="uncalibrated", message=UNCALIBRATED)]
    return list(results.warnings)


def significant(value: float) -> str:
    """Three significant figures, as ratios and floors span many powers of ten."""
    if value <= 0 or value >= 100:
        return number(value, 0)
    if value < 1e-4:
        return power(math.log10(value))
    return number(value, 2 - math.floor(math.log10(value)))
