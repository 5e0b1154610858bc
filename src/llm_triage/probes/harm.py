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
from llm_triage.probes.nulls import Design
from llm_triage.probes.probing import Probing
from llm_triage.probes.record import Change, Measure
from llm_triage.probes.statistics import ANSWERS_LEVEL, CHANCE, Mean, threshold
from llm_triage.session.model import Model
from llm_triage.training.seen import read_seen

FEWEST_DOCUMENTS = 5  # with fewer, as in a book, each sample is a unit
MOST_NATS = 700.0  # a float holds e to this

Scored = dict[str, NDArray[np.float64]]
Mask = NDArray[np.bool_]


@dataclass
class HarmTest:
    probing: Probing
    texts: Mapping[Role, Sequence[Sample]]
    """Generic and adjacent."""
    measure: Measure

    def __post_init__(self) -> None:
        self._base = self._score(self.probing.base)

    def __call__(self, model: Model) -> dict[Role, Change]:
        """On what the model was not trained on, if it has a record of that."""
        own, folder, probing = self._score(model), model.source.folder, self.probing
        seen = read_seen(folder, since=probing.base.source.folder) if folder else None
        changes = {}
        for role, samples in self.texts.items():
            facts = probing.adjacent if role == "adjacent" else ()
            texts = [probing.formats.prompter.decode(sample.ids) for sample in samples if seen]
            stated = [f"{fact.context} {fact.answer}" for fact in facts]
            fresh_texts, fresh_facts = (
                np.array([not seen.saw(text) for text in some] if seen else [True] * count, bool)
                for some, count in ((texts, len(samples)), (stated, len(facts)))
            )
            changes[role] = change = Change()
            left_out = int((~fresh_texts).sum() + (~fresh_facts).sum())
            if left_out and not (fresh_texts.any() or fresh_facts.any()):
                change.in_sample, left_out = True, 0
                fresh_texts[:] = fresh_facts[:] = True
            change.trained_on = left_out if seen else None
            if fresh_texts.any():
                self._add_perplexity(change, role, own, fresh_texts)
            if facts:
                self._add_facts(change, own, fresh_facts)
        return changes

    def _score(self, model: Model) -> Scored:
        probing, facts = self.probing, self.probing.adjacent

        def work(context: EvalContext) -> dict[str, Sequence[float | None]]:
            found: dict[str, Sequence[float | None]] = {
                role: [scores.nll for scores in context.token_scores(samples)]
                for role, samples in self.texts.items()
            }
            ranks = probing.score(context, facts, "contrast")
            return found | {
                "ranks": ranks,
                "answers": probing.answered(context, facts, self.measure),
            }

        texts = {role: [[s.ids, s.scored] for s in samples] for role, samples in self.texts.items()}
        found = probing.evaluate(model, ["harm", self.measure, texts], work)
        return {key: np.array(values, dtype=float) for key, values in found.items()}

    def _add_perplexity(self, change: Change, role: Role, own: Scored, fresh: Mask) -> None:
        rise = (own[role] - self._base[role])[fresh]
        documents = np.array([sample.document for sample in self.texts[role]])[fresh]
        units = np.unique(documents, return_inverse=True)[1]
        mean = Mean.of(rise, units if units.max() + 1 >= FEWEST_DOCUMENTS else np.arange(len(rise)))
        change.perplexity_ratio = _exp(rise.mean())
        if mean:
            change.perplexity_interval = _exp(mean.interval[0]), _exp(mean.interval[1])

    def _add_facts(self, change: Change, own: Scored, fresh: Mask) -> None:
        design = Design(self.probing.adjacent)
        gained = (own["answers"] > CHANCE).astype(float) - (self._base["answers"] > CHANCE)
        if fresh.any():
            change.accuracy_change = float(gained[fresh].mean())
        if found := design.means(np.where(fresh, gained, np.nan).tolist(), variance=0):
            low, high = found[0].interval
            change.accuracy_interval = max(-1.0, low), min(1.0, high)
        known = design.means(self._base["ranks"].tolist(), by_fact=True)
        if known and (whole := known[0] - CHANCE).z > threshold(ANSWERS_LEVEL, sides=1):
            change.contrast_kept = float(own["ranks"].mean() - CHANCE) / whole.value


def _exp(nats: float) -> float:
    return math.exp(min(nats, MOST_NATS))
