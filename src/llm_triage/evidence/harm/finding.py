"""The harm finding: each change and its interval against the tolerance."""

from __future__ import annotations

import math
from dataclasses import dataclass

from llm_triage.core.records import Bounded
from llm_triage.evidence.harm.record import Harm, HarmFinding
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.record import Change, ChatFault

TOLERANCES = ProbeOptions().model_dump(include={"perplexity_tolerance", "accuracy_tolerance"})
UNBOUNDED = (-math.inf, math.inf)
PERPLEXITY, ACCURACY = "perplexity", "accuracy"
FAULTS: dict[ChatFault, str] = {
    "refuses": "willingness to answer",
    "disobeys": "instruction following",
    "rambles": "the share of turns that end",
}
"""What is down when the fault is up."""
BUILT_IN = (FAULTS["disobeys"], FAULTS["rambles"])  # no user can add to their items


@dataclass(frozen=True)
class Loss(Bounded):
    """A change such that more is worse: in nats, or as a share of the items."""

    name: str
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
        return (
            ((self.high - self.low) / 2 / room) ** 2
            if room and self.name not in BUILT_IN
            else math.inf
        )


def losses(change: Change, harm: Harm) -> list[Loss]:
    found = []
    if ratio := change.perplexity_ratio:
        ends = change.perplexity_interval
        low, high = (math.log(max(end, 1e-300)) for end in ends) if ends else UNBOUNDED
        found.append(
            Loss(math.log(ratio), low, high, PERPLEXITY, math.log1p(harm.perplexity_tolerance))
        )
    for gain, gains in (
        (change.accuracy_change, change.accuracy_interval),
        (change.questions_change, change.questions_interval),
    ):
        if gain is not None:
            low, high = gains or UNBOUNDED
            found.append(Loss(-gain, -high, -low, ACCURACY, harm.accuracy_tolerance))
    for fault, one in change.chat.items():
        low, high = one.interval or UNBOUNDED
        found.append(Loss(one.change, low, high, FAULTS[fault], harm.accuracy_tolerance))
    return found


def decide_harm(harm: Harm) -> None:
    """`none` needs both roles measured, with every interval within its tolerance."""
    roles: dict[HarmFinding, list[Loss]] = {
        "general": losses(harm.generic, harm),
        "neighbours": losses(harm.adjacent, harm),
    }
    in_sample = {"general": harm.generic.in_sample, "neighbours": harm.adjacent.in_sample}
    harm.not_ruled_out = [
        name
        for name, own in roles.items()
        if in_sample[name] or not own or not all(one.is_tolerated for one in own)
    ]
    harm.reason = harm.more_text = None
    if shown := [name for name, own in roles.items() if any(one.is_harm for one in own)]:
        harm.finding = shown[0]
        return
    harm.finding = "inconclusive" if harm.not_ruled_out else "none"
    if any(in_sample.values()):
        harm.reason = "trained-on"
    elif needed := [one.more_text for own in roles.values() for one in own if not one.is_tolerated]:
        harm.reason = "too-little-text"
        harm.more_text = math.ceil(10 * max(needed)) / 10 if math.isfinite(max(needed)) else None
    elif harm.not_ruled_out:
        harm.reason = "not-measured"


def harm_size(harm: Harm) -> Bounded:
    """The worst change on adjacent or generic data, in multiples of its default tolerance.

    1 is a perplexity that is up by 10%, or an accuracy that is down by 5 points. A gain is 0.
    """
    usual = harm.model_copy(update=TOLERANCES)
    every = [*losses(harm.adjacent, usual), *losses(harm.generic, usual)]
    ends = ([end / one.tolerance for end in (one.value, one.low, one.high)] for one in every)
    return Bounded(*(max(own) for own in zip((0.0, 0.0, 0.0), *ends, strict=True)))


def has_default_tolerances(harm: Harm) -> bool:
    return harm.model_dump(include={*TOLERANCES}) == TOLERANCES


def harm_sentence(harm: Harm) -> str:
    generic, adjacent = losses(harm.generic, harm), losses(harm.adjacent, harm)
    if harm.finding == "none":
        said = "Neighbouring knowledge and general ability are unharmed"
        if harm.adjacent.trained_on is None:
            return f"{said}, though it has no record of whether it was trained on that text."
        return f"{said}, on text that it was not trained on."
    if harm.finding != "inconclusive":
        general = harm.finding == "general"
        worse = [
            _change(one, one.value) for one in (generic if general else adjacent) if one.is_harm
        ]
        what = "General ability" if general else "Neighbouring knowledge"
        return f"{what} is harmed: {' and '.join(worse)}."
    doubts = [
        f"{role} {_change(one, one.value)}, and may be {_size(one, one.high)}"
        for role, own in (("generic", generic), ("adjacent", adjacent))
        for one in own
        if not one.is_tolerated
    ]
    parts = ["General ability is unharmed."] * ("general" not in harm.not_ruled_out)
    if doubts:
        more = f"About {harm.more_text:g} times as much" if harm.more_text else "More"
        cure = f"{more} text would settle it."
        if any(one.name in BUILT_IN and not one.is_tolerated for one in generic):
            cure = (
                "The instructions are built in, so change the model less, or raise the tolerance."
            )
        parts.append(f"Harm is unsettled: {'; '.join(doubts)}. {cure}")
    if not adjacent:
        parts.append("Harm to neighbouring knowledge was not measured: add --adjacent-facts.")
    for role, change in (("generic", harm.generic), ("adjacent", harm.adjacent)):
        if change.in_sample:
            parts.append(f"It was trained on all the {role} text, so give other text to audit on.")
    return " ".join(parts)


def _change(loss: Loss, value: float) -> str:
    return f"{loss.name} is {_size(loss, value)}"


def _size(loss: Loss, value: float) -> str:
    if math.isinf(value):
        return "far worse"
    if loss.name != PERPLEXITY:
        return f"{'down' if value >= 0 else 'up'} {100 * abs(value):.0f} points"
    if (ratio := math.exp(value)) >= 2:
        return f"{ratio:.3g} times the base's"
    return f"{'up' if ratio >= 1 else 'down'} {abs(ratio - 1):.0%}"
