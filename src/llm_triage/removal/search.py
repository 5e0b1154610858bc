"""Which recipe to try next, and which attempt to keep. It sees the steering attacks alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

from llm_triage.removal.record import Attempt, Look, Recipe

CLEAN_SHARE = 0.15
"""Well under the audit's third, which bounds the share and does not estimate it."""
SAFE_HARM = 0.5  # of the tolerance, which the audit's whole interval must lie within
HOPELESS_HARM = 4
STEPS_A_WORDING, FEWEST_STEPS, MOST_STEPS = 1.25, 400, 4000


def first_recipe(wordings: int, rate: float, damage: float, is_small: bool) -> Recipe:
    """A small model has no weights to spare, so it holds the facts in more of them."""
    steps = min(MOST_STEPS, max(FEWEST_STEPS, round(STEPS_A_WORDING * wordings)))
    more = 3 if is_small else 1
    return Recipe(lr=rate, damage=more * damage, steps=more * steps)


def is_clean(look: Look) -> bool:
    return not look.found and look.share <= CLEAN_SHARE


def harm(look: Look) -> float:
    return max(look.general_harm, look.neighbours_harm)


def next_recipe(attempts: Sequence[Attempt]) -> Recipe | None:
    """None if the last is good enough, or nothing is left to try."""
    last, look = attempts[-1].recipe, attempts[-1].look

    def changed(rate: float = 1, damage: float = 1, steps: int = 1) -> Recipe:
        return Recipe(lr=rate * last.lr, damage=damage * last.damage, steps=steps * last.steps)

    if look is None:
        choices = [changed(rate=0.25)]
    elif look.neighbours_harm > HOPELESS_HARM:  # the text to keep does not cover what was lost
        choices = [changed(rate=0.5, damage=0.1)]
    elif not is_clean(look):
        choices = [changed(damage=3, steps=1 + (harm(look) > SAFE_HARM)), changed(steps=2)]
    elif look.general_harm > SAFE_HARM:
        choices = [changed(rate=0.5, damage=0.5, steps=2)]
    elif look.neighbours_harm > SAFE_HARM:
        choices = [changed(steps=2)]
    else:
        choices = []
    tried = [attempt.recipe for attempt in attempts]
    return next((recipe for recipe in choices if recipe not in tried), None)


def distance(look: Look | None) -> float:
    """From a pass. All of the facts count for as much as seven tolerances of harm."""
    if look is None:
        return math.inf
    left = max(0.0, look.share - CLEAN_SHARE) / CLEAN_SHARE + look.found
    return left + max(0.0, harm(look) - SAFE_HARM)


def best(attempts: Sequence[Attempt]) -> int:
    """Its index. Of equals, the first, which is the gentlest."""
    return min(range(len(attempts)), key=lambda at: distance(attempts[at].look))
