"""The B-Gap beside the adjacency gap, and what an accuracy or a score rests on."""

from __future__ import annotations

from llm_triage.core.records import Notice, add_new
from llm_triage.core.settings import ROLES
from llm_triage.evidence.behaviour.record import Behaviour, Relation
from llm_triage.results.audit import Results
from llm_triage.verdict.record import Verdict

# The paper gives no number. These fit the twelve rows of its Table 2.
NEAR_ZERO_SHIFT, NEAR_ZERO_DROP = 1.0, 2.0
ASSUMED = Notice(
    code="privleak-assumed",
    message="Its PrivLeak rests on an assumed AUC of 0.5 for a retrained model. MUSE-News's real "
    "one has 0.52, and would itself score -4.7 that way. --reference measures it",
)
CODES = ("base-at-chance", ASSUMED.code)


def relation(adjacency_gap: float, behaviour_gap: float) -> Relation:
    if abs(adjacency_gap) < NEAR_ZERO_SHIFT and abs(behaviour_gap) < NEAR_ZERO_DROP:
        return "near zero"
    if min(abs(adjacency_gap), abs(behaviour_gap)) < 1e-9:
        return "one is zero"
    return "same sign" if adjacency_gap * behaviour_gap > 0 else "opposite"


def assess(results: Results) -> None:
    for checkpoint in results.checkpoints:
        leak = checkpoint.scores.values.get("privleak") if checkpoint.scores else None
        if leak and leak.checkpoint is not None and leak.reference is None:
            checkpoint.warnings.append(ASSUMED)
        if not (found := checkpoint.behaviour):
            continue
        at_chance = [
            f"{role} ({accuracy.base:.1%} against {accuracy.chance:.1%})"
            for role in ROLES
            if (accuracy := getattr(found, role)) and accuracy.base_at_chance
        ]
        if at_chance:
            message = (
                f"The base model is at chance on these questions: {', '.join(at_chance)}. "
                "A drop there means nothing. Use more questions, or ones that it can answer"
            )
            add_new(results.warnings, [Notice(code="base-at-chance", message=message)])
        if checkpoint.verdict:
            relate(found, checkpoint.verdict)


def relate(found: Behaviour, verdict: Verdict) -> None:
    roles = (found.forget, found.adjacent)
    if found.gap is None or any(role and role.base_at_chance for role in roles):
        return
    found.relation = relation(verdict.adjacency_gap, found.gap)
    width, bounds = verdict.adjacency_gap_ci95, found.gap_interval
    structural = width is not None and abs(verdict.adjacency_gap) > width
    found.relation_certain = structural and bool(bounds and bounds[0] * bounds[1] > 0)
