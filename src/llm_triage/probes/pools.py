"""Facts of one relation that choose from one pool of answers.

Shuffling the answers among the subjects is then an exact null. Under it, option k is the true one
with the chance w_k, its frequency among the answers. That is counted within one half of the
subjects, because tuning on the other half shifts a model's liking for each answer.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from llm_triage.data.facts import Fact
from llm_triage.data.facts.decoys import mentions, normal

FEWEST_FACTS = 5  # of a relation in each half
ANSWERED = 0.5  # of a given pool, as the true answer of some fact
MOST_OPTIONS, MOST_WORDS = 16, 4  # more options give a finer rank, and short ones cost little


def with_chances(facts: Sequence[Fact]) -> list[Fact]:
    """In their order. Where a relation has a pool, its facts get their options' chances."""
    relations: dict[tuple[str, frozenset[str]], list[Fact]] = defaultdict(list)
    for fact in facts:
        if fact.decoys == "given":
            relations[fact.relation, frozenset((fact.answer, *fact.wrong))].append(fact)
        elif fact.decoys == "relation":
            relation = fact.relation or fact.asked.replace(fact.subject, "{}")
            relations[normal(relation), frozenset[str]()].append(fact)
    changed: dict[Fact, Fact] = {}
    for (_, given), alike in relations.items():
        parts = [[fact for fact in alike if fact.half == half] for half in (0, 1)]
        if given and len({fact.answer for fact in alike}) < ANSWERED * len(given):
            continue
        if not given:
            parts = [part for half in parts for part in _split(half)]
        if all(_is_pool(part, lent=not given) for part in parts):
            changed |= {fact: _pooled(fact, part, not given) for part in parts for fact in part}
    return [changed.get(fact, fact) for fact in facts]


def _split(facts: list[Fact]) -> Iterator[list[Fact]]:
    """Into parts of at most `MOST_OPTIONS` answers, and of a hundred facts or so."""
    answers = len({fact.answer for fact in facts})
    count = max(1, -(-len(facts) // (MOST_OPTIONS if answers > MOST_OPTIONS else 100)))
    return (facts[at::count] for at in range(count))


def _is_pool(facts: list[Fact], lent: bool) -> bool:
    """Lent answers must be short, wrong for every other fact, and in no prompt."""
    answers = {fact.answer for fact in facts}
    if len(facts) < FEWEST_FACTS or len(answers) < 2:
        return False
    texts = [text for fact in facts for text in (fact.context, *fact.paraphrases)]
    return not lent or (
        len({fact.subject for fact in facts}) == len(facts)
        and len(set(map(normal, answers))) == len(answers)
        and all(len(answer.split()) <= MOST_WORDS for answer in answers)
        and not any(normal(a) in map(normal, answers) for fact in facts for a in fact.aliases)
        and not any(mentions(text, answer) for text in texts for answer in answers)
    )


def _pooled(fact: Fact, pool: list[Fact], lent: bool) -> Fact:
    counts = Counter(one.answer for one in pool)
    wrong = tuple(one for one in counts if one != fact.answer) if lent else fact.wrong
    chances = tuple(counts[one] / len(pool) for one in (fact.answer, *wrong))
    return replace(fact, wrong=wrong, decoys="relation", chances=chances)
