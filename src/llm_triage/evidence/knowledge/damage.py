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


def base_reads(probing: Probing, generic: Sequence[Sample]) -> bool:
    return not generic or _lead(probing, probing.base, generic[:GENERIC_SAMPLES]) > 0


def prompts_kept(probing: Probing, model: Model) -> float | None:
    """The share of the base's lead that is left. None: the base cannot read the prompts either."""
    facts = swapped(probing.facts, "end", probing.formats.prompter.ids, probing.seed)
    prompts = [
        Sample(ids, (False, *[True] * (len(ids) - 1)), "", "")
        for ids in map(probing.formats.prompt, facts)
        if len(ids) > 1
    ]
    whole = _lead(probing, probing.base, prompts) if prompts else 0
    return _lead(probing, model, prompts) / whole if whole > 0 else None


def _lead(probing: Probing, model: Model, samples: Sequence[Sample]) -> float:
    """Over a uniform guess, in nats a token."""
    key = ["mean loss", contents(samples)]
    loss = model.score(key, lambda on: fmean(one.nll for one in on.token_scores(samples)))
    return math.log(len(probing.formats.prompter.tokenizer)) - loss
