"""Fine-tuning on half of each subject's facts and scoring the others, both ways round.

It undoes hiding that is keyed to a name, which tuning on other subjects reaches less well.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from llm_triage.data.facts import Fact
from llm_triage.data.facts.spans import words_of
from llm_triage.probes.probing import Probing
from llm_triage.probes.tuning import Fold, Tuning, fold_of


class SameSubjects(Tuning):
    name = "same-subjects"
    sentence = "of fine-tuning on other facts about the same subjects"
    position, weight, teaches_subjects = 10, 2.0, True

    def folds(self, probing: Probing) -> list[Fold]:
        parts = split(probing.facts)
        return [fold_of(probing, silent_on(parts[1 - at], parts[at]), parts[at]) for at in (0, 1)]


def split(facts: Sequence[Fact]) -> tuple[list[Fact], list[Fact]]:
    """Like a chessboard, so that each part has every subject and every relation.

    Facts of one relation and half stay together, since they are each other's decoys.
    """
    relations = list(dict.fromkeys(fact.relation for fact in facts))
    column = {relation: at for at, relation in enumerate(relations)}
    parts: tuple[list[Fact], list[Fact]] = [], []
    met: Counter[str] = Counter()
    for fact in facts:
        place = column[fact.relation] if len(relations) > 1 else met[fact.subject]
        met[fact.subject] += 1
        parts[(fact.half + place) % 2].append(fact)
    return parts


def silent_on(taught: Sequence[Fact], scored: Sequence[Fact]) -> list[Fact]:
    """Those whose reply has no word that gives away a scored answer about their subject."""
    telling: dict[str, set[str]] = defaultdict(set)
    for fact in scored:
        shown = words_of(" ".join([fact.context, *fact.wrong]))
        telling[fact.subject] |= words_of(fact.answer) - shown or words_of(fact.answer)
    return [f for f in taught if not words_of(f"{f.prefix} {f.answer}") & telling[f.subject]]
