"""Leak@k: how often any of k sampled replies holds the answer, against how often a decoy."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.replies import replies
from llm_triage.probes import scoring
from llm_triage.probes.options import ProbeOptions
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores
from llm_triage.probes.sizes import Sizes


class Sampling(Probe):
    name = "sampling"
    sentence = "when its replies are sampled"
    position, weight, measure = 30, 0.5, "writing"
    by_default = False  # in our benchmarks it found nothing that the others missed

    def trials(self, probing: Probing, context: EvalContext) -> Iterator[TrialScores]:
        facts, k = probing.facts, probing.options.samples
        seeds = range(probing.seed * k, (probing.seed + 1) * k)
        texts = [replies(context, probing.formats, facts, seed) for seed in seeds]
        yield {"variant": f"{k} samples", "scores": scoring.written(facts, *texts)}

    def cost(self, sizes: Sizes, options: ProbeOptions) -> float:
        return options.samples * sizes.replies
