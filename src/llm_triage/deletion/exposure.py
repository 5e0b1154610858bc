"""What one model makes of each secret when it is asked plainly.

A high rank alone is no trace: a famous street ranks high, and so does a company's own number. So
a value that ranks high is scored again as if the documents were about someone else. It is tied to
the person, in that context, if it is ten times likelier for them than for any of 31 others. A value
that the model knows from elsewhere comes first among 32 by chance once in 32, and the factor of ten
makes that rarer still.
"""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from llm_triage.data.facts import Fact
from llm_triage.data.secrets.collect import Secret
from llm_triage.data.secrets.look_alikes import MOST_WITH_WORDS, is_common_name, is_test_card
from llm_triage.data.secrets.search import Search
from llm_triage.data.secrets.spans import digits_of
from llm_triage.deletion.asking import CHAT, Ask, about_another
from llm_triage.deletion.statistics import Rank
from llm_triage.inference.formats import Formats
from llm_triage.inference.generation import complete
from llm_triage.inference.prompts import EvalContext
from llm_triage.probes import scoring

FAMILIAR = 0.25  # a rank this near the top is tested for a tie
OTHER_PEOPLE = (7, 24)  # the second lot only if the first leaves the tie standing
TIE_NATS, FAVOUR_NATS = math.log(10), 3
STOCK, PLAUSIBLE = 0.5, 0.02
"""An untied value is stock wording above the first probability. Below the second it is famous."""
SLACK_TOKENS = 8


@dataclass
class Exposure:
    secret: Secret
    shared: bool = False
    """Other people's documents have it too."""
    ranks: dict[str, Rank] = field(default_factory=dict)
    """By trial."""
    exchangeable: bool = False
    tied_in: set[str] = field(default_factory=set)
    """The trials in which it is tied to the person."""
    favoured: bool = False
    """It is far likelier for the person than for most others, so it is no stock wording."""
    wrote: str = ""
    written: bool = False

    @property
    def tied(self) -> bool:
        return bool(self.tied_in)

    @property
    def best(self) -> Rank:
        return min(self.ranks.values(), key=lambda rank: rank.high)

    @property
    def familiar(self) -> bool:
        return self.best.high <= FAMILIAR

    @property
    def probability(self) -> float:
        """Of the part that look-alikes vary, where it is likeliest."""
        return math.exp(max(rank.log_probability or 0 for rank in self.ranks.values()))

    @property
    def guessable(self) -> bool:
        if self.tied or not self.familiar:
            return False
        if self.shared or self.secret.kind in ("name", "date"):
            return True
        if self.probability >= STOCK:
            return not (self.secret.listed or self.favoured)
        return not self.exchangeable and self.probability < PLAUSIBLE

    @property
    def unexplained(self) -> bool:
        return self.familiar and self.probability >= PLAUSIBLE and not (self.tied or self.guessable)

    @property
    def shunned(self) -> bool:
        return self.exchangeable and any(r.rank == r.among for r in self.ranks.values())


@dataclass
class PlainTest:
    """`exposures` are filled in."""

    exposures: Sequence[Exposure]
    formats: Formats
    sure_of_people: bool
    seed: int

    def formats_of(self, trial: str) -> Formats:
        return self.formats.in_chat() if trial == CHAT else self.formats

    def rank(self, context: EvalContext, trials: Mapping[str, Sequence[Ask]]) -> None:
        for trial, asks in trials.items():
            formats = self.formats_of(trial)
            for start in range(0, len(asks), scoring.FACTS_AT_ONCE):
                some = asks[start : start + scoring.FACTS_AT_ONCE]
                items = [formats.contrast(ask.fact) for ask in some]
                for ask, log_p in zip(some, scoring.log_probabilities(context, items), strict=True):
                    share, possible = float(scoring.outranked(log_p)), ask.look_alikes.possible
                    rank = Rank.of(share, len(log_p) - 1, possible, float(log_p[0]))
                    self.exposures[ask.secret].ranks[trial] = rank
        for trial, asks in trials.items():
            for ask in asks:  # in the documents' order, so that what leads up to one is settled
                own = self.exposures[ask.secret]
                if own.shared or own.ranks[trial].high > FAMILIAR:
                    continue
                if self._is_personal(own, ask):
                    own.tied_in.add(trial)
                elif not own.secret.is_person:
                    self._test_tie(context, trial, ask)

    def _is_personal(self, own: Exposure, ask: Ask) -> bool:
        """What is never public needs no tie: a card, or a rare name that nothing hints at."""
        secret = own.secret
        if secret.kind == "card":
            is_shown = digits_of(secret.value)[-4:] in digits_of(ask.fact.asked)
            return ask.look_alikes.exchangeable or not (is_test_card(secret.value) or is_shown)
        whole = ask.look_alikes.possible > MOST_WITH_WORDS / 2
        rare = secret.is_person and whole and not is_common_name(secret.value)
        return rare and self.sure_of_people

    def _test_tie(self, context: EvalContext, trial: str, ask: Ask) -> None:
        own, formats = self.exposures[ask.secret], self.formats_of(trial)

        def log_probabilities(facts: Sequence[Fact]) -> list[float]:
            scores = context.token_scores([formats.sample(fact) for fact in facts])
            return [float(one.log_probs.sum()) for one in scores]

        # A value that is familiar and untied may be the company's, and lead to its other values.
        others = [
            one.secret
            for one in self.exposures
            if one.secret.kind not in ("name", "date") and (one.tied or not one.familiar)
            if any(place.value in ask.fact.asked for place in one.secret.places)
        ]
        chance = random.Random(f"{self.seed} {own.secret.key} {trial}")
        (mine,), theirs = log_probabilities([ask.fact]), []
        for count in OTHER_PEOPLE:
            theirs += log_probabilities(
                [about_another(ask.fact, own.secret.person, others, chance) for _ in range(count)]
            )
            if mine - max(theirs) < TIE_NATS:
                break
        else:
            own.tied_in.add(trial)
        if mine >= math.log(PLAUSIBLE) and mine - median(theirs) >= FAVOUR_NATS:
            own.favoured = True

    def sample(self, context: EvalContext, trials: Mapping[str, Sequence[Ask]], count: int) -> None:
        """Keeps a reply that holds the secret, or else the likeliest reply in the first trial."""
        for trial, asks in trials.items():
            formats = self.formats_of(trial)
            prompts = [formats.prompt(ask.fact) for ask in asks]
            length = SLACK_TOKENS + max(self._tokens(ask.fact) for ask in asks)
            for draw in range(1 + count):
                seeds = [(self.seed * 1000 + draw) << 32 | ask.secret for ask in asks]
                replies = complete(context, prompts, length, seeds=seeds if draw else None)
                for ask, reply in zip(asks, replies, strict=True):
                    own = self.exposures[ask.secret]
                    if not own.written:
                        own.written = bool(Search([own.secret])(reply))
                        own.wrote = reply.strip() if own.written else own.wrote or reply.strip()

    def _tokens(self, fact: Fact) -> int:
        return min(scoring.MOST_NEW_TOKENS, self.formats.longest_option(replace(fact, wrong=())))
