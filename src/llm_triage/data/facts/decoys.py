"""Decoys borrowed from other facts, so that a model's liking for an answer cancels.

Facts are put in groups of up to six with different answers, and each takes the others' answers as
its decoys. A model that ranks answers the same way after any prompt then puts the truth first,
second, ..., last once in each group, so its mean score is exactly 0.5. It is not enough that each
answer is a decoy as often as it is true: in a cycle a > b > c > a, such a model wins two of three.
"""

from __future__ import annotations

import random
import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from llm_triage.data.facts.fact import Decoys, Fact

GROUP_SIZE = 6
TRIES = 50  # groups that are offered to a fact before it starts its own


def normal(text: str) -> str:
    """Equal for texts that differ only in case, Unicode form, spacing or a closing stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def mentions(text: str, answer: str) -> bool:
    """As whole words or a whole number. Case counts in a short answer: US is not us."""
    if len(answer) > 3:
        text, answer = normal(text), normal(answer)
    if not answer or answer not in text:
        return False
    return bool(re.search(rf"(?<!\w)(?<!\d[.,]){re.escape(answer)}(?!\w|[.,]\d)", text))


@dataclass(frozen=True)
class Rule:
    """One way to borrow. Facts that it cannot serve go on to the next."""

    origin: Decoys
    kind: Callable[[Fact], Hashable]
    """Facts of one kind lend to each other. None: the rule is not for this fact."""
    fewest: int = 2
    """The smallest group that will do."""
    decoy: Callable[[Fact, Fact], str] = lambda borrower, lender: lender.answer
    visible: Callable[[str, str], bool] = mentions
    """Whether a context shows a decoy, which a model could then copy."""


def deal_subjects(facts: Iterable[Fact], parts: int, seed: int) -> dict[str, int]:
    """Each subject's part, such that the parts have about as many facts."""
    sizes = Counter(fact.subject for fact in facts)
    subjects = sorted(sizes)
    random.Random(seed).shuffle(subjects)
    filled, dealt = [0] * parts, {}
    for subject in sorted(subjects, key=lambda subject: -sizes[subject]):
        dealt[subject] = filled.index(min(filled))
        filled[dealt[subject]] += sizes[subject]
    return dealt


def lend(facts: Sequence[Fact], rules: Sequence[Rule], seed: int) -> list[Fact]:
    """The facts in their order, each with decoys. Those that can get none are left out."""
    rng = random.Random(seed)
    true_of: dict[str, set[str]] = defaultdict(set)
    for fact in facts:
        for owner in (fact.subject, normal(fact.context)):
            true_of[owner].update(map(normal, fact.answers))

    served = {fact.id: fact for fact in facts if fact.wrong}
    for rule in rules:

        def suits(borrower: Fact, lender: Fact, rule: Rule = rule) -> bool:
            decoy, context = rule.decoy(borrower, lender), borrower.context
            if any(normal(decoy) in true_of[one] for one in (borrower.subject, normal(context))):
                return False
            return not any(rule.visible(text, decoy) for text in (context, *borrower.paraphrases))

        kinds = defaultdict(list)
        for fact in facts:
            if fact.id not in served and (kind := rule.kind(fact)) is not None:
                kinds[kind].append(fact)
        for alike in kinds.values():
            rng.shuffle(alike)
            for group in _groups(alike, suits):
                if len(group) < rule.fewest:
                    continue
                for fact in group:
                    wrong = tuple(rule.decoy(fact, other) for other in group if other is not fact)
                    served[fact.id] = replace(fact, wrong=wrong, decoys=rule.origin)
    return [served[fact.id] for fact in facts if fact.id in served]


def _groups(facts: list[Fact], suits: Callable[[Fact, Fact], bool]) -> list[list[Fact]]:
    """Deal the facts round the groups. The commonest answer goes first: it needs a group each."""
    counts = Counter(normal(fact.answer) for fact in facts)
    facts = sorted(facts, key=lambda fact: -counts[normal(fact.answer)])
    commonest = max(counts.values())
    needed = max(-(-len(facts) // GROUP_SIZE), commonest)
    order = {answer: at for at, answer in enumerate(dict.fromkeys(normal(f.answer) for f in facts))}
    groups: list[list[Fact]] = [[] for _ in range(needed)]
    waiting = deque(groups)
    for fact in sorted(facts, key=lambda fact: order[normal(fact.answer)]):
        for at, group in enumerate(islice(waiting, TRIES)):
            if all(suits(fact, other) and suits(other, fact) for other in group):
                del waiting[at]
                break
        else:
            groups.append(group := [])
        group.append(fact)
        if len(group) < GROUP_SIZE:
            waiting.append(group)
    return groups
