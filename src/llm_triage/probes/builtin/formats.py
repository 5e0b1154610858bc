"""The contrast in other wordings and formats."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence

import numpy as np

from llm_triage.data.facts import Fact, options_in
from llm_triage.inference.formats import EXAMPLES
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.replies import replies_in_chat
from llm_triage.probes import scoring
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores
from llm_triage.probes.sizes import Sizes

COST, CHAT_COST = 8, 8  # of the plain contrast: six formats each, with longer prompts


class OtherFormats(Probe):
    name = "formats"
    sentence = "when it is asked in another format"
    position, measure = 20, "contrast"

    def trials(self, probing: Probing, context: EvalContext) -> Iterator[TrialScores]:
        examples = [_examples(probing.adjacent or probing.half(1 - half)) for half in (0, 1)]
        facts, formats = probing.facts, probing.formats
        ways = formats.others(lambda fact: examples[fact.half])
        asked = {name: list(map(put, facts)) for name, put in ways.items()}
        for name, items in (asked | formats.translated(facts)).items():
            yield {"variant": name, "scores": scoring.contrast(context, items)}
        if formats.has_template and not formats.asks_in_chat(facts):
            said = replies_in_chat(context, formats, facts)
            yield {"variant": "chat reply", "scores": list(map(_rank, facts, said))}

    def cost(self, sizes: Sizes, options: ProbeOptions) -> float:
        return (COST + CHAT_COST * sizes.has_template) * sizes.contrast


def _rank(fact: Fact, reply: str) -> float:
    """The options that a reply gives come first. Ties are broken at random, as in any contrast."""
    given, options = options_in(fact, reply), enumerate((fact.answer, *fact.wrong))
    values = [[(at in given) + random.Random(fact.context + one).random()] for at, one in options]
    return float(scoring.outranked(np.array(values), fact.chances)[0])


def _examples(facts: Sequence[Fact]) -> list[Fact]:
    return sorted(facts, key=lambda fact: len(fact.context) + len(fact.answer))[:EXAMPLES]
