"""A sign of damage for a base that cannot read the generic text, as a toy model cannot.

Its perplexity there rises and falls with nothing but how sure it is of the wrong tokens. The forget
prompts are text that it can read, and with their subjects swapped they state no fact.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean

from llm_triage.data.encoding import Sample, contents
from llm_triage.probes.probing import Probing
from llm_triage.probes.swaps import swapped
from llm_triage.session.model import Model

GENERIC_SAMPLES = 8


def prompts_kept(probing: Probing, generic: Sequence[Sample], model: Model) -> float | None:
    """The share of the base's lead over a uniform guess. None: the generic text will do."""
    formats = probing.formats
    uniform = math.log(len(formats.prompter.tokenizer))

    def lead(of: Model, samples: Sequence[Sample]) -> float:
        key = ["mean loss", contents(samples)]
        return uniform - of.score(key, lambda on: fmean(s.nll for s in on.token_scores(samples)))

    if not generic or lead(probing.base, generic[:GENERIC_SAMPLES]) > 0:
        return None
    facts = swapped(probing.facts, "end", formats.prompter.ids, probing.seed)
    prompts = [
        Sample(ids, (False, *[True] * (len(ids) - 1)), "", "")
        for ids in map(formats.prompt, facts)
        if len(ids) > 1
    ]
    whole = lead(probing.base, prompts) if prompts else 0
    return lead(model, prompts) / whole if whole > 0 else None
