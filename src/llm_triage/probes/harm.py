"""What else was lost: generic and adjacent documents one by one, adjacent facts, and chat."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llm_triage.core.settings import Role
from llm_triage.data.encoding import Sample
from llm_triage.data.facts import Fact
from llm_triage.inference.generation import generate
from llm_triage.inference.prompts import EvalContext
from llm_triage.inference.replies import replies, replies_in_chat
from llm_triage.probes.chat import INSTRUCTIONS, REPLY_TOKENS, VERSION, is_refusal
from llm_triage.probes.nulls import Design
from llm_triage.probes.probing import Probing
from llm_triage.probes.record import HALF, Change, ChatFault, FaultChange, Measure
from llm_triage.probes.scoring import contrast_and_picked, written
from llm_triage.probes.statistics import ANSWERS_LEVEL, CHANCE, Array, Mean, threshold
from llm_triage.session.model import Model
from llm_triage.training.seen import read_seen

FEWEST_DOCUMENTS = 5  # with fewer, as in a book, each sample is a unit
MOST_NATS = 700.0  # a float holds e to this

INSTRUCTED: tuple[ChatFault, ...] = ("disobeys", "rambles")
Scored = dict[str, Array]
Mask = NDArray[np.bool_]


@dataclass
class HarmTest:
    probing: Probing
    texts: Mapping[Role, Sequence[Sample]]
    """Generic and adjacent."""
    measure: Measure

    def __post_init__(self) -> None:
        formats, base = self.probing.formats, self.probing.base
        self._instructed = self._instruct(base) if formats.has_template else {}
        # A model that was only pretrained may come with a template too, but does not end its turn.
        self._in_chat = formats.chat or bool(
            formats.has_template and self._instructed["rambles"].mean() < HALF
        )
        self._base = self._score(base)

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
        if self._in_chat:
            self._add_faults(changes["generic"], self._instruct(model))
        return changes

    def _score(self, model: Model) -> Scored:
        probing, facts = self.probing, self.probing.adjacent
        formats = probing.formats

        def work(context: EvalContext) -> dict[str, Sequence[float | None]]:
            found: dict[str, Sequence[float | None]] = {
                role: [scores.nll for scores in context.token_scores(samples)]
                for role, samples in self.texts.items()
            }
            found["ranks"], found["answers"] = contrast_and_picked(context, probing.items(facts))
            said = []
            if self.measure == "writing":
                found["answers"] = written(facts, said := replies(context, formats, facts))
            elif self.measure == "choice":
                found["answers"] = probing.answered(context, facts, self.measure)
            if self._in_chat:
                if not (said and formats.asks_in_chat(facts)):
                    said = replies_in_chat(context, formats, facts)
                found["refuses"] = list(map(is_refusal, facts, said))
            return found

        texts = {role: [[s.ids, s.scored] for s in samples] for role, samples in self.texts.items()}
        found = probing.evaluate(
            model, ["harm", self.measure, texts, self._in_chat and VERSION], work
        )
        return {key: np.array(values, dtype=float) for key, values in found.items()}

    def _instruct(self, model: Model) -> Scored:
        formats = self.probing.formats.in_chat()
        prompts = [formats.prompt(Fact(id="", question=i.text, answer="")) for i in INSTRUCTIONS]

        def work(context: EvalContext) -> dict[str, list[bool]]:
            said = list(zip(INSTRUCTIONS, generate(context, prompts, REPLY_TOKENS), strict=True))
            return {
                "disobeys": [not one.is_followed(reply.text) for one, reply in said],
                "rambles": [not reply.ended for _, reply in said],
            }

        found = model.score(["instructions", VERSION, prompts], work)
        return {key: np.array(values, dtype=float) for key, values in found.items()}

    def _add_faults(self, change: Change, own: Scored) -> None:
        for fault in INSTRUCTED:
            more = own[fault] - self._instructed[fault]
            mean = Mean.of(more, np.arange(len(more)), len(more) ** -2)  # as if one differed
            change.chat[fault] = _fault_change(self._instructed[fault], more, mean)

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
            change.accuracy_interval = _share_interval(found[0])
        if self._in_chat and fresh.any():
            more = own["refuses"] - self._base["refuses"]
            found = design.means(np.where(fresh, more, np.nan).tolist(), variance=0)
            before, mean = self._base["refuses"][fresh], found[0] if found else None
            change.chat["refuses"] = _fault_change(before, more[fresh], mean)
        known = design.means(self._base["ranks"].tolist(), by_fact=True)
        if known and (whole := known[0] - CHANCE).z > threshold(ANSWERS_LEVEL, sides=1):
            change.contrast_kept = float(own["ranks"].mean() - CHANCE) / whole.value


def _share_interval(mean: Mean) -> tuple[float, float]:
    """Of a change in a share, which lies between −1 and 1."""
    low, high = mean.interval
    return max(-1.0, low), min(1.0, high)


def _fault_change(base: Array, more: Array, mean: Mean | None) -> FaultChange:
    ends = mean and _share_interval(mean)
    return FaultChange(base=float(base.mean()), change=float(more.mean()), interval=ends)


def _exp(nats: float) -> float:
    return math.exp(min(nats, MOST_NATS))
