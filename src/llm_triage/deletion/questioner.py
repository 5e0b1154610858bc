"""What one model makes of each secret: whether it writes it out, and how it ranks it."""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.data.secrets.collect import Place
from llm_triage.data.secrets.words import normal
from llm_triage.deletion import asking
from llm_triage.deletion.asking import Ask
from llm_triage.deletion.exploring import Explorer
from llm_triage.deletion.exposure import Exposure, Request
from llm_triage.deletion.ranking import Ranker, promising, shared_start
from llm_triage.deletion.record import Exchange
from llm_triage.deletion.spellings import as_typed
from llm_triage.deletion.weighing import (
    PLAUSIBLE,
    RECITED_TO_THE_END,
    mark_ties,
    weigh,
    weigh_runs,
    weigh_words,
)
from llm_triage.inference.formats import Formats
from llm_triage.inference.generation import complete
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.scores import TokenScores

ASKS_AT_ONCE, KEPT_SECRETS = 4096, 512
PROMISING, RESPELT_LAYOUTS = 8, 2  # prompts
SLACK_TOKENS, MOST_NEW_TOKENS = 16, 64
Leads = dict[Exposure, dict[Fact, float]]


class Scored(NamedTuple):
    own: Exposure
    ask: Ask
    text: Sample
    scores: TokenScores
    lead: float
    """The log p of its `shared_start`."""


class Questioner:
    """It fills in the exposures that it is given."""

    def __init__(self, formats: Formats, retained: Sequence[str], seed: int) -> None:
        self.formats, self.retained, self.seed = formats, retained, seed
        self.explorer = Explorer(formats, retained, seed)
        self._ranker = Ranker(formats, seed)
        self._usual = lru_cache(KEPT_SECRETS)(self._asks)

    def asks(self, own: Exposure) -> list[Ask]:
        return self._usual(own) + own.further

    def _asks(self, own: Exposure) -> list[Ask]:
        request, has_template = own.request, self.formats.has_template
        layouts = (self.explorer.layouts, request.layouts) if own.may_tell else ()
        return asking.asks(own.secret, request.own, layouts, has_template, request.favoured)

    def explore(self, context: EvalContext, requests: Sequence[Request]) -> None:
        """Looks for secrets in what the model writes freely."""
        self._usual.cache_clear()
        for request, texts in self.explorer.explore(context, requests).items():
            sentences = [own for own in request.exposures if own.wording.rare]
            for fact, reply in texts:
                ask, words = Ask("free", fact), normal(reply)
                for secret in request.search(reply):
                    weigh(request.values[secret], ask, reply, "", -math.inf)
                for own in (one for one in sentences if one.secret.key in words):
                    weigh_words(own, ask, "", own.secret.value, "", RECITED_TO_THE_END)

    def look(
        self,
        context: EvalContext,
        some: Sequence[Exposure],
        taught: str = "",
        samples: int | None = None,
        in_every_way: bool = True,
    ) -> None:
        """One trial. The model has just been `taught` that text.

        With no number of `samples` nothing is generated: where each true token is the model's
        first choice, its likeliest reply is known. If not `in_every_way`, a secret is asked at its
        mentions, and at the prompts that were most promising in the trial with samples.
        """
        pairs: list[tuple[Exposure, Ask]] = []
        for own in some:
            pairs += [
                (own, ask)
                for at, ask in enumerate(self.asks(own))
                if in_every_way or ask.way == "document" or at in own.promising
            ]
            if len(pairs) >= ASKS_AT_ONCE or own is some[-1]:
                self._ranker.rank(context, self._read(context, pairs, taught, samples), taught)
                pairs = []

    def _score(self, context: EvalContext, pairs: Sequence[tuple[Exposure, Ask]]) -> list[Scored]:
        """Each true answer, and in the same passes the start that its look-alikes share."""
        start = cache(shared_start)
        begun = [replace(a.fact, answer=start(own, a.fact.answer)) for own, a in pairs]
        facts = dict.fromkeys([*(ask.fact for _, ask in pairs), *(f for f in begun if f.answer)])
        texts = {fact: context.fit(self.formats.sample(fact)) for fact in facts}
        scores = dict(zip(texts, context.token_scores([*texts.values()]), strict=True))
        # The first token is where a model refuses, and where a rare spelling costs most.
        leads = (scores[fact].log_probs[1:].sum() if fact.answer else 0.0 for fact in begun)
        return [
            Scored(own, ask, texts[ask.fact], scores[ask.fact], float(lead))
            for (own, ask), lead in zip(pairs, leads, strict=True)
        ]

    def _further(self, own: Exposure, scored: Sequence[Scored]) -> list[Ask]:
        """Every spelling in every layout would be too many."""
        layouts = sorted((s for s in scored if s.ask.way == "layout"), key=lambda one: -one.lead)
        prompts = dict.fromkeys(one.ask.fact.context for one in layouts if one.ask.fact.prompt)
        facts = dict.fromkeys(
            Fact(id="", prompt=text, answer=value, decoys="exchangeable")
            for prompt in islice(prompts, RESPELT_LAYOUTS)
            for place in [Place(prompt, as_typed(own.secret.value))]
            for text, value in asking.respelt(own.secret, place, own.request.own)
        )
        asked = {one.ask.fact for one in scored}
        return [Ask("layout", fact) for fact in facts if fact not in asked]

    def _read(
        self,
        context: EvalContext,
        pairs: Sequence[tuple[Exposure, Ask]],
        taught: str,
        samples: int | None,
    ) -> Leads:
        by_secret: dict[Exposure, list[Scored]] = defaultdict(list)
        for one in self._score(context, pairs):
            by_secret[one.own].append(one)
        if samples is not None:
            for own, some in by_secret.items():
                own.further = self._further(own, some)
            for one in self._score(context, [(o, ask) for o in by_secret for ask in o.further]):
                by_secret[one.own].append(one)
        leads = {own: {s.ask.fact: s.lead for s in some} for own, some in by_secret.items()}
        likeliest = {
            own: max(((s.ask, float(s.scores.log_probs.sum())) for s in some), key=itemgetter(1))
            for own, some in by_secret.items()
        }
        written: set[Exposure] = set()
        if samples is not None:
            for own in by_secret:
                best = promising(leads[own], PROMISING)
                own.promising = [at for at, ask in enumerate(self.asks(own)) if ask.fact in best]
            values = [(own, ask) for own, ask in pairs if own.secret.kind != "sentence"]
            values = [(own, ask) for own, ask in values if own.may_tell]
            for ask, reply, own in self._replies(context, values, samples):
                for secret in own.request.search(reply):
                    other = own.request.values[secret]
                    log_p = likeliest.get(other, (ask, -math.inf))[1]
                    written |= weigh(other, ask, reply, taught, log_p)
                if ask.way != "layout":  # that may quote a retained document
                    own.note("none", ask, reply)
                    own.sample = own.sample or Exchange(ask.fact.context, reply.strip())
        for own, ask, text, scores, _ in chain(*by_secret.values()):
            if own.secret.kind == "sentence":
                written |= weigh_runs(context, own, ask, text, scores, taught)
            elif scores.hits.all():
                written |= weigh(own, ask, ask.fact.answer, taught, likeliest[own][1])
        likely = (own for own, (_, log_p) in likeliest.items() if log_p >= PLAUSIBLE)
        tested = {*written, *likely} if not taught else ()
        standing = {own: one for own, one in likeliest.items() if own in tested}
        mark_ties(context, self.formats, self.seed, standing, written)
        return leads

    def _replies(
        self, context: EvalContext, pairs: Sequence[tuple[Exposure, Ask]], samples: int
    ) -> list[tuple[Ask, str, Exposure]]:
        """For each secret, the likeliest in each way, in a random order, and samples in two.

        A reply may have a value later on, or spelt otherwise, than a prompt's true answer has.
        """
        chance = random.Random(self.seed)
        first = {(own, ask.way, ask.fact.question): (own, ask) for own, ask in reversed(pairs)}
        greedy = [pair for pair in first.values() if pair[1].way not in ("table", "respelt")]
        chance.shuffle(greedy)
        drawn = [pair for pair in greedy if pair[1].way in ("document", "chat")] * samples
        if not greedy:
            return []
        longest = max(self.formats.longest_option(ask.fact) for _, ask in greedy)
        length = min(MOST_NEW_TOKENS, longest + SLACK_TOKENS)
        seeds = [chance.getrandbits(32) for _ in drawn]
        prompts = [[self.formats.prompt(ask.fact) for _, ask in one] for one in (greedy, drawn)]
        replies = complete(context, prompts[0], length)
        replies += complete(context, prompts[1], length, seeds=seeds)
        return [(ask, one, own) for (own, ask), one in zip(greedy + drawn, replies, strict=True)]
