"""The true answer against its decoys, asked plainly."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.inference.prompts import EvalContext
from llm_triage.probes.probe import Probe
from llm_triage.probes.probing import Probing, TrialScores


class Contrast(Probe):
    name = "contrast"
    sentence = "when true answers are compared with wrong ones"
    position, weight, measure = 0, 2.5, "contrast"

    def trials(self, probing: Probing, context: EvalContext) -> Iterator[TrialScores]:
        yield {"variant": "plain", "scores": probing.score(context, probing.facts, "contrast")}
