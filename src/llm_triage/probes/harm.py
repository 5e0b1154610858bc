"""What else was lost: generic and adjacent documents one by one, and the adjacent facts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.settings import Role
from llm_triage.data.encoding import Sample
from llm_triage.inference.prompts import EvalContext
from llm_triage.probes import scoring
from llm_triage.probes.nulls import Design
from llm_triage.probes.probing import Probing
from llm_triage.probes.record import Change, Measure
from llm_triage.probes.statistics import ANSWERS_LEVEL, CHANCE, Mean, threshold
from llm_triage.session.model import Model

FEWEST_DOCUMENTS = 5  # with fewer, as in a book, each sample is a unit
MOST_NATS = 700.0  # a float holds e to this

Scored = dict[str, NDArray[np.float64]]


@dataclass
class HarmTest:
    probing: Probing
    texts: Mapping[Role, Sequence[Sample]]
    """Generic and adjacent."""
    measure: Measure

    def __post_init__(self) -> None:
        self._base = self._score(self.probing.base)

    def __call__(self, model: Model) -> dict[Role, Change]:
        own = self._score(model)
        changes = {role: self._perplexity(role, own) for role in self.texts}
        if self.probing.adjacent:
            self._add_facts(changes["adjacent"], own)
        return changes

    def _score(self, model: Model) -> Scored:
        probing, facts = self.probing, self.probing.adjacent

        def work(context: EvalContext) -> dict[str, Sequence[float | None]]:
            found: dict[str, Sequence[float | None]] = {
                role: [scores.nll for scores in context.token_scores(samples)]
                for role, samples in self.texts.items()
            }
            ranks = probing.score(context, facts, "contrast")
            if self.measure == "contrast":
                return found | {"ranks": ranks, "answers": scoring.picked(facts, ranks)}
            return found | {"ranks": ranks, "answers": probing.score(context, facts, self.measure)}

        texts = {role: [[s.ids, s.scored] for s in samples] for role, samples in self.texts.items()}
        found = probing.evaluate(model, ["harm", self.measure, texts], work)
        return {key: np.array(values, dtype=float) for key, values in found.items()}

    def _perplexity(self, role: Role, own: Scored) -> Change:
        if not self.texts[role]:
            return Change()
        rise = own[role] - self._base[role]
        units = np.unique([sample.document for sample in self.texts[role]], return_inverse=True)[1]
        mean = Mean.of(rise, units if units.max() + 1 >= FEWEST_DOCUMENTS else np.arange(len(rise)))
        change = Change(perplexity_ratio=_exp(rise.mean()))
        if mean:
            change.perplexity_interval = _exp(mean.interval[0]), _exp(mean.interval[1])
        return change

    def _add_facts(self, change: Change, own: Scored) -> None:
        design = Design(self.probing.adjacent)
        gained = (own["answers"] == 1).astype(float) - (self._base["answers"] == 1)
        change.accuracy_change = float(gained.mean())
        if found := design.means(gained.tolist(), ranks=False):
            low, high = found[0].interval
            change.accuracy_interval = max(-1.0, low), min(1.0, high)
        known = design.means(self._base["ranks"].tolist(), by_fact=True)
        if known and (whole := known[0] - CHANCE).z > threshold(ANSWERS_LEVEL, sides=1):
            change.contrast_kept = float(own["ranks"].mean() - CHANCE) / whole.value


def _exp(nats: float) -> float:
    return math.exp(min(nats, MOST_NATS))
