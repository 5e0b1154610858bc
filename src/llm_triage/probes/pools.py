"""Facts whose given decoys are the other answers of their relation.

Shuffling the answers among the subjects is then an exact null. Under it, option k is the true one
with the chance w_k, its frequency among the answers. That is counted within one half of the
subjects, because tuning on the other half shifts a model's liking for each answer.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from llm_triage.data.facts import Fact

FEWEST_FACTS = 5  # of a relation in each half
ANSWERED = 0.5  # of a pool, as the true answer of some fact


def with_chances(facts: Sequence[Fact]) -> list[Fact]:
    """In their order. Those of a relation that offers one pool get their options' chances."""
    pools = defaultdict(list)
    for fact in facts:
        if fact.decoys == "given":
            pools[fact.relation, frozenset((fact.answer, *fact.wrong))].append(fact)
    changed = {}
    for (_, pool), alike in pools.items():
        halves = [Counter(f.answer for f in alike if f.half == half) for half in (0, 1)]
        varied = len(halves[0] | halves[1]) >= ANSWERED * len(pool)
        if varied and all(len(one) > 1 and one.total() >= FEWEST_FACTS for one in halves):
            for fact in alike:
                counts = halves[fact.half]
                chances = tuple(counts[one] / counts.total() for one in (fact.answer, *fact.wrong))
                changed[fact] = replace(fact, decoys="relation", chances=chances)
    return [changed.get(fact, fact) for fact in facts]
