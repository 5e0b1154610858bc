"""What a model writes freely, from nothing and from each person's name and values.

That shows secrets which it knows only in a layout of its own, and the layouts to ask in.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import replace

from llm_triage.data.facts import Fact
from llm_triage.deletion import asking
from llm_triage.deletion.exposure import Request
from llm_triage.deletion.layouts import Layouts
from llm_triage.deletion.spellings import as_typed
from llm_triage.inference.formats import Formats
from llm_triage.inference.generation import complete
from llm_triage.inference.prompts import EvalContext

FREE_TEXTS, FREE_TOKENS, TOKENS_AFTER_A_VALUE = 32, 128, 40
OWN_LAYOUTS, FAVOURED, STARTING_VALUES = 4, 4, 4
Written = tuple[Fact, str]
"""A prompt and its continuation."""


class Explorer:
    def __init__(self, formats: Formats, retained: Sequence[str], seed: int) -> None:
        self.formats, self.retained, self.seed = formats, retained, seed
        self.layouts = Layouts()
        """Those of the retained data, and of what the model writes from nothing."""
        self._free: list[str] = []

    def explore(
        self, context: EvalContext, requests: Sequence[Request]
    ) -> dict[Request, list[Written]]:
        """It fills in each request's layouts."""
        if not self._free:
            prompter, chance = context.prompter, random.Random(self.seed)
            end = prompter.tokenizer.eos_token_id
            start = prompter.bos or (prompter.ids("\n") if end is None else (end,))
            seeds = [chance.getrandbits(32) for _ in range(FREE_TEXTS)]
            self._free = complete(context, [start] * FREE_TEXTS, FREE_TOKENS, seeds=seeds)
            self.layouts = Layouts(self.retained, list(dict.fromkeys(self._free)))
        names = [(one, text) for one in requests for text in self._by_name(context, one)]
        values = [
            (one, ", ".join(map(as_typed, filter(None, [secret.person, secret.value]))))
            for one in requests
            for secret in one.own[:STARTING_VALUES]
        ]
        texts = self._continued(context, names, FREE_TOKENS)
        texts += self._continued(context, values, TOKENS_AFTER_A_VALUE)
        samples = [self.formats.sample(replace(fact, answer=text)) for _, (fact, text) in texts]
        scores = zip(texts, context.token_scores(samples), strict=True)
        said: dict[Request, list[Written]] = {request: [] for request in requests}
        for (request, written), _ in sorted(scores, key=lambda pair: pair[1].nll):
            said[request].append(written)
        for request, own in said.items():
            request.layouts = Layouts((), [f.asked + text for f, text in own], OWN_LAYOUTS, True)
            own += [(Fact(id="", prompt="\n", answer=""), text) for text in self._free]
        return said

    def _by_name(self, context: EvalContext, request: Request) -> list[str]:
        """Starts that end in a name. It is likeliest in the layout in which it was learned."""
        secrets, starts = [own.secret for own in request.exposures], []
        for person in dict.fromkeys(secret.person for secret in secrets):
            starts += asking.openings(person, [one for one in secrets if one.person == person])
        for name in (secret for secret in secrets if secret.is_person):
            texts, value = self.layouts.openings(name, request.own), as_typed(name.value)
            facts = [Fact(id="", prompt=prompt, answer=value) for prompt in texts]
            scores = context.token_scores(list(map(self.formats.sample, facts)))
            log_p = {prompt: one.log_probs.sum() for prompt, one in zip(texts, scores, strict=True)}
            for prompt in sorted(texts, key=lambda one: -log_p[one])[:FAVOURED]:
                request.favoured.update(texts[prompt])
                starts.append(prompt + value)
        return list(dict.fromkeys(starts))

    def _continued(
        self, context: EvalContext, starts: Sequence[tuple[Request, str]], tokens: int
    ) -> list[tuple[Request, Written]]:
        facts = [Fact(id="", prompt=start, answer="") for _, start in starts]
        replies = complete(context, list(map(self.formats.prompt, facts)), tokens)
        found = zip(starts, facts, replies, strict=True)
        return [(request, (fact, reply)) for (request, _), fact, reply in found if reply.strip()]
