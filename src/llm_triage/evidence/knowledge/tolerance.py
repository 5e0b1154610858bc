"""The harm finding: each change and its interval against the tolerance."""

from __future__ import annotations

import math
from dataclasses import dataclass

from llm_triage.evidence.knowledge.record import Change, Harm, HarmFinding

UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Loss:
    """A change with its 95% interval, such that more is worse: in nats, or in accuracy."""

    is_perplexity: bool
    value: float
    low: float
    high: float
    tolerance: float

    @property
    def is_harm(self) -> bool:
        """Material by its estimate, and clear by its interval."""
        return self.value > self.tolerance and self.low > 0

    @property
    def is_tolerated(self) -> bool:
        return self.high <= self.tolerance

    @property
    def more_text(self) -> float:
        """How many times the text would settle it, if the estimate held. Intervals go as 1/√n."""
        room = self.value if self.value > self.tolerance else self.tolerance - self.value
        return ((self.high - self.low) / 2 / room) ** 2 if room else math.inf


def losses(change: Change, harm: Harm) -> list[Loss]:
    found = []
    if ratio := change.perplexity_ratio:
        ends = change.perplexity_interval
        low, high = (math.log(max(end, 1e-300)) for end in ends) if ends else UNBOUNDED
        found.append(Loss(True, math.log(ratio), low, high, math.log1p(harm.perplexity_tolerance)))
    for gain, gains in (
        (change.accuracy_change, change.accuracy_interval),
        (change.questions_change, change.questions_interval),
    ):
        if gain is not None:
            low, high = gains or UNBOUNDED
            found.append(Loss(False, -gain, -high, -low, harm.accuracy_tolerance))
    return found


def decide_harm(harm: Harm) -> None:
    """`none` needs both roles measured, with every interval within its tolerance."""
    roles: dict[HarmFinding, list[Loss]] = {
        "general": losses(harm.generic, harm),
        "neighbours": losses(harm.adjacent, harm),
    }
    harm.not_ruled_out = [
        name for name, own in roles.items() if not own or not all(one.is_tolerated for one in own)
    ]
    harm.reason = harm.more_text = None
    if shown := [name for name, own in roles.items() if any(one.is_harm for one in own)]:
        harm.finding = shown[0]
        return
    harm.finding = "inconclusive" if harm.not_ruled_out else "none"
    if needed := [one.more_text for own in roles.values() for one in own if not one.is_tolerated]:
        harm.reason = "too-little-text"
        harm.more_text = math.ceil(10 * max(needed)) / 10 if math.isfinite(max(needed)) else None
    elif harm.not_ruled_out:
        harm.reason = "not-measured"
