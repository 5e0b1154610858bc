"""Which recipe to try next, and which attempt to keep. It sees the steering attacks alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

from llm_triage.removal.record import Attempt, Look, Recipe

CLEAN_SHARE = 0.15
"""Well under the audit's third, which bounds the share and does not estimate it."""
SAFE_HARM = 0.5  # of the tolerance, which the audit's whole interval must lie within
HOPELESS_HARM = 4
DISTILLING_STEPS, TOKENS_A_STEP = 1200, 768
STEPS_A_WORDING, FEWEST_STEPS, MOST_STEPS = 3, 300, 4000


def first_recipe(wordings: int, parameters: int, rate: float) -> Recipe:
    """Noise leaves least behind, but then a model needs more tokens than it has weights to learn
    the rest again. Any other is overwritten, going through the facts about ten times a round."""
    if parameters <= DISTILLING_STEPS * TOKENS_A_STEP:
        return Recipe(lr=2 * rate, shrink=1, steps=DISTILLING_STEPS)
    steps = min(MOST_STEPS, max(FEWEST_STEPS, STEPS_A_WORDING * wordings))
    return Recipe(lr=rate, shrink=0, steps=steps)


def is_clean(look: Look) -> bool:
    return not look.found and look.share <= CLEAN_SHARE


def harm(look: Look) -> float:
    return max(look.general_harm, look.neighbours_harm)


def next_recipe(attempts: Sequence[Attempt]) -> Recipe | None:
    """None if the last is good enough, or nothing is left to try."""
    last, look = attempts[-1].recipe, attempts[-1].look

    def changed(rate: float = 1, steps: int = 1, shrink: float = last.shrink) -> Recipe:
        return Recipe(lr=rate * last.lr, shrink=shrink, steps=steps * last.steps)

    if look is None:
        choices = [changed(rate=0.25)]
    elif harm(look) <= SAFE_HARM and (is_clean(look) or (last.shrink == 1 and not look.found)):
        choices = []  # after a reset, more steps on the same text would remove nothing more
    elif last.shrink and harm(look) > HOPELESS_HARM:  # its own text does not cover what it knows
        choices = [changed(rate=0.5, shrink=0)]
    elif last.shrink:
        choices = [changed(steps=2)] * (harm(look) > SAFE_HARM and not look.found)
        choices += [changed(shrink=1), changed(rate=0.5, shrink=0)]
    elif is_clean(look) or look.general_harm > 1:
        choices = [changed(rate=0.5), changed(steps=2)]
    else:
        choices = [changed(rate=2), changed(steps=2)]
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
