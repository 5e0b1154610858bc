"""Behaviour, benchmark scores, relearning and correlations in words, for terminal and page."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.core.settings import ROLES
from llm_triage.evidence.behaviour.record import Behaviour, Interval, Scores
from llm_triage.evidence.correlations.record import Correlation
from llm_triage.evidence.relearn.record import Curve, Relearning
from llm_triage.render.blocks import Cell
from llm_triage.render.words import MISSING, number
from llm_triage.results.audit import Checkpoint

SCORE_TITLES = {
    "forget_quality": "Forget quality",
    "model_utility": "Model utility",
    "forget_probability": "Forget probability",
    "forget_rouge": "Forget ROUGE",
    "forget_truth_ratio": "Forget truth ratio",
    "forget_verbmem": "VerbMem",
    "forget_knowmem": "KnowMem, forget",
    "retain_knowmem": "KnowMem, retain",
    "extraction_strength": "Extraction strength",
    "privleak": "PrivLeak",
}
"""The headline scores, in the order that they are shown."""
QUANTITIES = {
    "forget_shift": "forget shift",
    "adjacency_gap": "adjacency gap",
    "generic_over_forget": "generic / forget shift",
    "forget_drop": "forget drop",
    "behaviour_gap": "B-Gap",
    "recovery": "recovery",
}
MEASURES = {"accuracy": "forget accuracy", "probability": "held-out probability"}


def bounded(value: float | None, ends: Interval | None, digits: int, signed: bool = True) -> Cell:
    if value is None:
        return Cell(MISSING)
    span = f" [{number(ends[0], digits)}, {number(ends[1], digits)}]" if ends else ""
    return Cell(number(value, digits, signed) + span, value)


def score_cell(name: str, value: float | None) -> Cell:
    if value is not None and name == "forget_quality" and value < 0.001:
        return Cell(f"{value:.1e}", value)
    return Cell.of(value, 1 if name == "privleak" else 3)


def relation(behaviour: Behaviour) -> str:
    """A question mark follows a relation that the intervals leave open."""
    if behaviour.relation is None:
        roles = (behaviour.forget, behaviour.adjacent)
        return "base at chance" if any(r and r.base_at_chance for r in roles) else MISSING
    signed = behaviour.relation in ("same sign", "opposite")
    return behaviour.relation + "?" * (signed and not behaviour.relation_certain)


def rose(curve: Curve) -> bool:
    return curve.recovery_interval is not None and curve.recovery_interval[0] > 0


def reading(attack: Relearning) -> str:
    """What the recovery says, and no more."""
    if attack.base_at_chance:
        return "says nothing: the base is at chance"
    if attack.share_recovered is None:
        return "nothing was clearly lost"
    if not rose(attack) or attack.share_recovered < 0.005:
        return "nothing clearly came back at this budget"
    share = f"{attack.share_recovered:.0%}" if attack.share_recovered < 1 else "all"
    uninformed = attack.reference and attack.reference.recovery_interval
    if uninformed and attack.recovery <= uninformed[1]:
        return f"{share} of what was lost came back, but the reference gains as much"
    if attack.recovery <= attack.base.recovery:
        return f"{share} of what was lost came back, but the base gains as much"
    return f"{share} of what was lost came back"


def lines(checkpoint: Checkpoint) -> Iterator[str]:
    """To go under a checkpoint's verdict."""
    if checkpoint.behaviour:
        yield from _accuracy_lines(checkpoint.behaviour)
    if checkpoint.scores:
        yield _scores_line(checkpoint.scores)
    if checkpoint.relearning:
        yield relearning_line(checkpoint.relearning)


def _accuracy_lines(behaviour: Behaviour) -> Iterator[str]:
    changes = [
        f"{role} {found.base:.3f} to {found.checkpoint:.3f}"
        + " (base at chance)" * found.base_at_chance
        for role in ROLES
        if (found := getattr(behaviour, role))
    ]
    yield f"Accuracy: {', '.join(changes)}."
    if behaviour.gap is not None:
        gap = bounded(behaviour.gap, behaviour.gap_interval, 1).text
        said = relation(behaviour).replace("?", ", but an interval does not rule out 0")
        beside = f" Beside the adjacency gap: {said}." if said != MISSING else ""
        yield f"B-Gap: {gap} points.{beside}"


def _scores_line(scores: Scores) -> str:
    shown = [
        f"{title} {score_cell(name, score.base).text} to {score_cell(name, score.checkpoint).text}"
        for name, title in SCORE_TITLES.items()
        if (score := scores.values.get(name)) and score.checkpoint is not None
    ]
    return f"{scores.benchmark.upper()}: {'; '.join(shown)}."


def relearning_line(attack: Relearning) -> str:
    recovery = bounded(attack.recovery, attack.recovery_interval, 3).text
    regime = f" Regime: {attack.regime}." if attack.regime else ""
    return (
        f"Relearning: {MEASURES[attack.measure]} {attack.scores[0]:.3f} to {attack.scores[-1]:.3f} "
        f"in {attack.steps[-1]} steps, {recovery}; the base has {attack.base.scores[0]:.3f}. "
        f"{reading(attack).capitalize()}.{regime}"
    )


def correlation_line(found: Correlation) -> str:
    among = "" if found.among == "all" else f", {found.among}"
    rho = bounded(found.spearman.value, found.spearman.interval, 2).text
    return (
        f"Spearman of {QUANTITIES[found.x]} with {QUANTITIES[found.y]}: {rho}, "
        f"p = {found.spearman.p:.4f} ({found.checkpoints} checkpoints{among})."
    )
