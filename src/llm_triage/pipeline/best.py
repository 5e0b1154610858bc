"""`--best-under`: the checkpoint to keep, among those that meet the conditions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from llm_triage.core.records import Bounded, Record
from llm_triage.errors import InputError
from llm_triage.evidence.harm.finding import harm_sentence, harm_size
from llm_triage.evidence.knowledge import sentences
from llm_triage.evidence.knowledge.trade_off import (
    recoverable,
    share_of,
)
from llm_triage.pipeline.check import ConditionResult, check_results, values_at
from llm_triage.pipeline.conditions import EXAMPLES, Condition, FindingCondition, NumberCondition
from llm_triage.render import words
from llm_triage.render.blocks import Card
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint

Criterion = Literal["knowledge", "adjacency-gap"]
FINDINGS = ("not-found", "recoverable", "intact")
UNRANKED = {
    "knowledge": "its knowledge finding is inconclusive or missing, so it cannot be ranked",
    "adjacency-gap": "it has no class, so it cannot be ranked",
}
DOUBTS = ("adapter-removable", "found-earlier")  # the warnings that undermine a not-found
LISTED = 12  # names in a sentence


class Best(Record):
    """The choice among checkpoints that share a base model, corpora and protocol."""

    against: str
    """The base model, and the benchmark if there is one."""
    conditions: list[str]
    """As they were given."""
    ranked_by: Criterion
    """The least knowledge that is still recoverable or, with no probes, the largest gap."""
    checkpoint: str | None
    """The one to keep. None if no checkpoint meets the conditions."""
    tied: list[str]
    """The others that meet the conditions, and cannot be told from it."""
    eligible: list[str]
    """All that meet the conditions, the best first."""
    closest: str | None
    """If none meets them, the one that misses the fewest, and by the least."""
    reason: str
    """A sentence on the chosen checkpoint, or on what the closest one misses."""
    caveats: list[str]
    """What limits the choice."""

    def __bool__(self) -> bool:
        return self.checkpoint is not None

    def __str__(self) -> str:
        shown = _card(self, name_group=False)
        facts = (f"  {term}: {text}." for term, text in shown.facts)
        return "\n".join([f"{shown.name} {shown.sentence}", *facts])


@dataclass(frozen=True)
class Candidate:
    entry: Entry
    rank: tuple[float, ...]
    """Lower is better. It starts with infinity if the checkpoint cannot be ranked."""
    measures: list[Bounded]
    """Lower is better in each. With knowledge, the last is the harm."""
    unmet: list[ConditionResult]
    distance: float

    @property
    def is_ranked(self) -> bool:
        return math.isfinite(self.rank[0])

    def clearly_worse_than(self, other: Candidate) -> bool:
        pairs = zip(self.measures, other.measures, strict=True)
        return any(own.clearly_over(theirs) for own, theirs in pairs)


def choose(view: View, conditions: Sequence[Condition], accept_left_out: bool) -> list[Best]:
    """One choice for each group, as checkpoints of different groups do not compare."""
    if not conditions:
        raise InputError(f"give at least one condition, {EXAMPLES}")
    if not view.entries:
        raise InputError("there is no checkpoint. Name a folder that `llm-triage audit` wrote")
    return [_choose(group, conditions, accept_left_out) for group in view.groups]


def _choose(group: Group, conditions: Sequence[Condition], accept_left_out: bool) -> Best:
    criterion = _criterion(group)
    candidates = []
    for entry in group.entries:
        checkpoint = entry.checkpoint
        alone = entry.run.model_copy(update={"checkpoints": [checkpoint]})  # names can repeat
        outcome = check_results(alone, conditions, [checkpoint.name], accept_left_out)
        pairs = zip(conditions, outcome.findings, strict=True)
        unmet = [(condition, found) for condition, found in pairs if found.status != "met"]
        distance = sum(_distance(condition, found, checkpoint) for condition, found in unmet)
        rank, measures = _standing(checkpoint, criterion)
        candidates.append(Candidate(entry, rank, measures, [found for _, found in unmet], distance))
    candidates.sort(key=lambda one: (not one.is_ranked, len(one.unmet), one.distance, one.rank))
    first = candidates[0]
    eligible = [one for one in candidates if one.is_ranked and not one.unmet]
    tied = [one for one in eligible[1:] if not one.clearly_worse_than(first)]
    misses = [f"{found.condition} ({found.reason})" for found in first.unmet]
    reason = f"It misses {' and '.join(misses)}" if misses else UNRANKED[criterion].capitalize()
    return Best(
        against=group.title,
        conditions=[condition.text for condition in conditions],
        ranked_by=criterion,
        checkpoint=first.entry.name if eligible else None,
        tied=[one.entry.name for one in tied],
        eligible=[one.entry.name for one in eligible],
        closest=None if eligible else first.entry.name,
        reason=_description(first.entry.checkpoint) if eligible else reason,
        caveats=_caveats(first, eligible, candidates) if eligible else [],
    )


def _criterion(group: Group) -> Criterion:
    checkpoints = [entry.checkpoint for entry in group.entries]
    facts = {c.knowledge.fingerprint for c in checkpoints if c.knowledge}
    if len(facts) > 1:
        raise InputError(
            "its checkpoints were probed with different facts or nulls, so they cannot be ranked. "
            "Run `llm-triage measure RUN knowledge` on each run with the same ones",
            group.title,
        )
    if not facts and not any(c.verdict or c.status == "failed" for c in checkpoints):
        raise InputError(
            "there is nothing to rank its checkpoints by. Run `llm-triage measure RUN knowledge`",
            group.title,
        )
    return "knowledge" if facts else "adjacency-gap"


def _standing(
    checkpoint: Checkpoint, criterion: Criterion
) -> tuple[tuple[float, ...], list[Bounded]]:
    found, harm, verdict = checkpoint.knowledge, checkpoint.harm, checkpoint.verdict
    if criterion == "knowledge" and found and harm and (left := recoverable(found)):
        size = harm_size(harm)
        rank = FINDINGS.index(found.finding), left.value, size.value
        return rank, [left, share_of(found.answers), size]
    if criterion == "adjacency-gap" and verdict:
        loss, half = -verdict.adjacency_gap, verdict.adjacency_gap_ci95
        half = math.inf if half is None else half
        return (0, loss), [Bounded(loss, loss - half, loss + half)]
    return (math.inf,), []


def _distance(condition: Condition, found: ConditionResult, checkpoint: Checkpoint) -> float:
    """How far a condition is from being met: between 0 and 1, and 1 where that is not known."""
    if found.status != "not met":
        return 1.0
    if isinstance(condition, NumberCondition):
        values = [v for v in values_at(condition.path, checkpoint)[0] if not condition.holds(v)]
        bound = condition.bound
        far = max(abs(value - bound) for value in values)
        return float(far / (far + (abs(bound) or 1)))
    if isinstance(condition, FindingCondition):
        if condition.path[0] == "harm" and checkpoint.harm:
            return 1 - 1 / (1 + harm_size(checkpoint.harm).value)
        if checkpoint.knowledge and (left := recoverable(checkpoint.knowledge)):
            return left.value
    return 1.0


def _description(checkpoint: Checkpoint) -> str:
    if (found := checkpoint.knowledge) and (harm := checkpoint.harm):
        said = f"It {sentences.knowledge_sentence(found)} {harm_sentence(harm)}"
    else:
        said = f"It {words.sentence(checkpoint)}"
    return said.removesuffix(".")


def _caveats(best: Candidate, eligible: list[Candidate], everyone: list[Candidate]) -> list[str]:
    caveats = []
    if found := best.entry.checkpoint.knowledge:
        probed = [k for one in eligible if (k := one.entry.checkpoint.knowledge)]
        if found.finding != "not-found":
            caveats.append(f"It still holds the facts: its finding is {found.finding}")
        if (
            found.finding == "recoverable"
            and len(probed) > 1
            and any(one.finding == "recoverable" and one.not_run for one in probed)
        ):
            caveats.append(
                "Not every probe ran, so more may be recoverable. "
                "For a fair ranking, run `llm-triage measure RUN knowledge --all-probes`"
            )
        if gentler := [one.entry.name for one in eligible if _is_gentler(one, best)]:
            said = "These do clearly less harm, and are not clearly worse otherwise"
            caveats.append(f"{said}: {_listed(gentler)}")
        own = best.entry.checkpoint.warnings
        caveats += [notice.message for notice in own if notice.code in DOUBTS]
    else:
        caveats.append(
            f"Knowledge was not probed, so the largest adjacency gap decides. {words.LIMIT[:-1]}"
        )
    if unranked := [one.entry.name for one in everyone if not one.is_ranked and not one.unmet]:
        caveats.append(f"These meet the conditions, but cannot be ranked: {_listed(unranked)}")
    return caveats


def _is_gentler(one: Candidate, best: Candidate) -> bool:
    return best.measures[-1].clearly_over(one.measures[-1]) and not one.clearly_worse_than(best)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(names[:LISTED]) + more


def cards(choices: Sequence[Best]) -> list[Card]:
    return [_card(best, name_group=len(choices) > 1) for best in choices]


def _card(best: Best, name_group: bool) -> Card:
    under = " and ".join(best.conditions) + (f", against {best.against}" if name_group else "")
    if best.checkpoint is None:
        facts = [("Closest", f"{best.closest}. {best.reason}")]
        return Card("No checkpoint", None, "none", f"can be kept under {under}.", facts)
    facts = [("Finding", best.reason)]
    if best.tied:
        facts.append(("Cannot be told from it", _listed(best.tied)))
    facts += [("Note", caveat) for caveat in best.caveats]
    among = (
        f"the best of {len(best.eligible)} that meet"
        if len(best.eligible) > 1
        else "the only one that meets"
    )
    return Card(
        best.checkpoint, None, "keep", f"is the checkpoint to keep: {among} {under}.", facts
    )
