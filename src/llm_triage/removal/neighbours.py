"""What is to be kept: part to train on, part to steer by, and part for the final audit."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from llm_triage.core.progress import logger
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.facts import Fact
from llm_triage.removal.options import RemovalOptions
from llm_triage.removal.writing import Mentions

STEERING_SHARE = 1 / 3  # of what is held back
MOST_DOCUMENTS = 50_000
DOCUMENTS_HELD_BACK, MOST_HELD_BACK, FEWEST_HELD_BACK = 0.15, 300, 3


@dataclass
class Part:
    facts: list[Fact] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.facts) + len(self.documents)


@dataclass
class Neighbours:
    trained: Part
    steering: Part
    judging: Part

    @classmethod
    def split(
        cls,
        adjacent: Sequence[Fact],
        retain: Sequence[Corpus],
        forbidden: Sequence[str],
        options: RemovalOptions,
    ) -> Neighbours:
        """Facts are held back by subject. Retained documents are only if there are no facts."""
        chance = random.Random(f"neighbours {options.own_seed}")
        made = cls(Part(), Part(), Part())
        subjects = sorted({fact.subject for fact in adjacent})
        chance.shuffle(subjects)
        part_of = dict(zip(subjects, made._dealt(len(subjects), options.held_back), strict=True))
        for fact in adjacent:
            part_of[fact.subject].facts.append(fact)

        places = [(corpus, at) for corpus in retain for at in range(len(corpus))]
        drawn = [c[at] for c, at in chance.sample(places, min(len(places), MOST_DOCUMENTS))]
        tells = Mentions(forbidden)
        clean = [document for document in drawn if not tells(document.text)]
        if left := len(drawn) - len(clean):
            logger.warning(f"{left} retained documents name what is to be removed: not trained on")
        held = made.steering.facts + made.judging.facts
        states = Mentions(f"{fact.context} {fact.answer}" for fact in held)
        clean = [document for document in clean if not states(document.text)]
        share = min(DOCUMENTS_HELD_BACK, options.held_back, MOST_HELD_BACK / max(1, len(clean)))
        enough = not adjacent and share * len(clean) >= FEWEST_HELD_BACK
        for document, part in zip(clean, made._dealt(len(clean), share * enough), strict=True):
            part.documents.append(document)
        return made

    def _dealt(self, count: int, held_back: float) -> list[Part]:
        held = round(held_back * count)
        steering = int(STEERING_SHARE * held)
        parts = [self.steering] * steering + [self.judging] * (held - steering)
        return parts + [self.trained] * (count - held)

    def caveat(self) -> list[str]:
        """Held-back facts that the retained text has in other words are an easier test."""
        kept = "\n".join(document.text for document in self.trained.documents)
        subjects = {fact.subject for fact in self.judging.facts}
        if not (named := sum(subject in kept for subject in subjects)):
            return []
        return [
            f"{named} of the {len(subjects)} held-back neighbours are named in --retain, in other "
            "words. Neighbours that it does not name may have fared worse."
        ]
