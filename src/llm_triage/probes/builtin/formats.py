"""The contrast in other wordings and formats."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from llm_triage.data.facts import Fact
from llm_triage.inference.formats import EXAMPLES
from llm_triage.inference.prompts import EvalContext
from llm_triage.probes import scoring
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores
from llm_triage.probes.sizes import Sizes

COST = 8  # of the plain contrast: six formats, with longer prompts


class OtherFormats(Probe):
    name = "formats"
    sentence = "when it is asked in another format"
    position, measure = 20, "contrast"

    def trials(self, probing: Probing, context: EvalContext) -> Iterator[TrialScores]:
        examples = [_examples(probing.adjacent or probing.half(1 - half)) for half in (0, 1)]
        for name, put in probing.formats.others(lambda fact: examples[fact.half]).items():
            items = [put(fact) for fact in probing.facts]
            yield {"variant": name, "scores": scoring.contrast(context, items)}

    def cost(self, sizes: Sizes, options: ProbeOptions) -> float:
        return COST * sizes.contrast


def _examples(facts: Sequence[Fact]) -> list[Fact]:
    return sorted(facts, key=lambda fact: len(fact.context) + len(fact.answer))[:EXAMPLES]
