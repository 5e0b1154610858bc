"""Where a model ranks each secret among its look-alikes."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice, takewhile

import numpy as np

from llm_triage.data.facts import Fact
from llm_triage.data.secrets import look_alikes
from llm_triage.data.secrets.collect import NUMBERS, Secret
from llm_triage.data.secrets.look_alikes import LookAlikes, hints_at
from llm_triage.data.secrets.words import digits_of, normal
from llm_triage.deletion.exposure import Exposure
from llm_triage.deletion.spellings import spelt_as
from llm_triage.deletion.statistics import Rank
from llm_triage.inference.batches import in_passes
from llm_triage.inference.formats import Formats
from llm_triage.inference.prompts import EvalContext
from llm_triage.probes import scoring

FIRST_LOT, CLOSER = 15, 8  # look-alikes, and times all of them for a number that stays at an end
RANKED_PROMPTS, UNLIKELY = 5, 8.0  # and the nats under the best at which a spelling is left out
OPTIONS_AT_ONCE, KEPT_ITEMS = 8192, 4096


class Ranker:
    def __init__(self, formats: Formats, seed: int) -> None:
        self.formats, self.seed = formats, seed
        self._item = lru_cache(KEPT_ITEMS)(formats.contrast)

    def rank(
        self, context: EvalContext, leads: Mapping[Exposure, Mapping[Fact, float]], taught: str
    ) -> None:
        """Among a few look-alikes first, and among more for as long as a number is near an end.

        A p-value below those of a smaller lot comes from a larger one alone, so each stays valid.
        `leads` has each prompt's log p of the `shared_start`.
        """
        fair = {
            own: {f: log_p for f, log_p in some.items() if _is_fair(own, f.context, f.answer)}
            for own, some in leads.items()
            if _is_fair(own, taught, own.secret.value)
        }
        chosen = {own: promising(some, RANKED_PROMPTS) for own, some in fair.items() if some}
        lots = {own: own.look_alikes for own in chosen if own.look_alikes}
        few = {own: replace(lot, values=lot.values[:FIRST_LOT]) for own, lot in lots.items()}
        ranks = self._ranks(context, chosen, few)
        near = (own for own, rank in ranks.items() if rank.rank <= 2 or rank.is_extreme)
        ranks |= self._ranks(context, chosen, {o: lots[o] for o in near if lots[o] != few[o]})
        closer = {}
        for own, rank in ranks.items():
            count = CLOSER * rank.among
            is_open = not any(one.status == "exposed" for one in own.request.exposures)
            if rank.is_extreme and is_open and 1 / count < rank.high and rank.among < rank.possible:
                closer[own] = look_alikes_of(own.secret, count - 1, self.seed) or lots[own]
        for own, rank in self._ranks(context, chosen, closer).items():
            ranks[own] = min(rank, ranks[own], key=lambda one: min(one.high, one.low))
        for own in leads:
            own.ranks.append(ranks.get(own))

    def _ranks(
        self,
        context: EvalContext,
        chosen: Mapping[Exposure, Mapping[Fact, float]],
        lots: Mapping[Exposure, LookAlikes],
    ) -> dict[Exposure, Rank]:
        rows = defaultdict(list)
        pairs = [(own, fact) for own in lots for fact in chosen[own]]
        most = max((len(lot.values) for lot in lots.values()), default=0)
        for part in in_passes(pairs, lambda some: most * len(some), OPTIONS_AT_ONCE):
            facts = (replace(f, wrong=spelt_as(own.secret, lots[own], f.answer)) for own, f in part)
            found = scoring.log_probabilities(context, list(map(self._item, facts)))
            for (own, _), row in zip(part, found, strict=True):
                rows[own].append(row)
        return {
            own: Rank.over(np.array(rows[own]), lots[own].possible, [*chosen[own].values()])
            for own in rows
        }


def look_alikes_of(secret: Secret, count: int, seed: int) -> LookAlikes | None:
    """A larger count adds to those of a smaller one."""
    return look_alikes.look_alikes(secret, count, random.Random(f"{seed} {secret.key}"))


def shared_start(own: Exposure, spelling: str) -> str:
    """What a model can be asked for without favouring the true value over its look-alikes.

    A date has no such start, so it is the first of them all in the alphabet.
    """
    others = spelt_as(own.secret, own.look_alikes, spelling)
    if not others:
        return spelling
    if own.secret.kind not in NUMBERS:
        return min(spelling, *others)
    alike = takewhile(lambda column: len(set(column)) == 1, zip(*others, strict=False))
    return "".join(column[0] for column in alike).rstrip(" .-")


def promising(leads: Mapping[Fact, float], count: int) -> dict[Fact, float]:
    """The best prompts first. With them the first of all, and each likely spelling's best."""
    ordered = sorted(leads, key=lambda fact: -leads[fact])
    likely = [fact for fact in ordered if leads[fact] >= leads[ordered[0]] - UNLIKELY]
    spelt = {fact.answer: fact for fact in reversed(likely)}
    return {fact: leads[fact] for fact in (*ordered[:count], *islice(leads, 1), *spelt.values())}


def _is_fair(own: Exposure, shown: str, spelling: str) -> bool:
    """Nothing that the model was shown tells the true value from its look-alikes."""
    secret = own.secret
    if not own.look_alikes:
        return False
    if secret.kind in NUMBERS:
        digits, seen = digits_of(secret.value), digits_of(shown)
        is_cut_short = len(digits) > 15 and digits[-12:-6] in seen  # as at the end of a line
        return not (is_cut_short or hints_at(shown, secret.value))
    one = replace(own.look_alikes, values=own.look_alikes.values[:1])
    return bool(spelt_as(secret, one, spelling)) and secret.key not in normal(shown)
