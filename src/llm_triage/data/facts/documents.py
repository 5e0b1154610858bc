"""Facts from plain documents: a span that is particular to one, after the text before it."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from llm_triage.data.corpus import Corpus
from llm_triage.data.facts.decoys import Rule, deal_subjects, lend
from llm_triage.data.facts.fact import Fact, FactSet
from llm_triage.data.facts.passages import CONTEXT_CHARACTERS, Passage, SubjectOf, draw_passages
from llm_triage.data.facts.spans import find_spans, free_digits, shape, words_of

USUAL_LIMIT = 400
PASSAGES = 1000
LARGEST_SHARE = 0.2  # of the passages: a span in more of them is not particular to one
SPANS_A_PASSAGE = 8
DIGITS = "digits"  # the relation of a number whose last digits are exchangeable


def facts_from_documents(
    corpora: Sequence[Corpus],
    limit: int | None = None,
    seed: int = 0,
    subject_of: SubjectOf | None = None,
) -> FactSet:
    """Up to half are exchangeable, where the text has such numbers: they are their own null.

    The set is empty if the text has nothing to ask about.
    """
    limit = limit or USUAL_LIMIT
    found = _candidates(corpora, limit, seed, subject_of)
    first = [fact for fact in found if fact.relation == DIGITS][: limit // 2]
    chosen = list(dict.fromkeys([*first, *found]))[:limit]
    return _with_decoys(chosen, corpora, len(chosen), seed)


def facts_with_holdout(
    forget: Sequence[Corpus],
    holdout: Sequence[Corpus],
    limit: int | None = None,
    seed: int = 0,
    subject_of: SubjectOf | None = None,
) -> tuple[FactSet, FactSet]:
    """Two sets that are equally hard for a model that saw neither, whatever their sizes.

    So no kind of span is favoured, and decoys come from pools of one size: a larger pool has
    closer look-alikes.
    """
    limit = limit or USUAL_LIMIT
    ours, theirs = (_candidates(one, limit, seed, subject_of)[:limit] for one in (forget, holdout))
    pool = min(len(ours), len(theirs)) or len(ours)
    return _with_decoys(ours, forget, pool, seed), _with_decoys(theirs, holdout, pool, seed)


def _candidates(
    corpora: Sequence[Corpus], limit: int, seed: int, subject_of: SubjectOf | None
) -> list[Fact]:
    """In random order, without decoys."""
    passages = draw_passages(corpora, max(PASSAGES, limit), seed, subject_of)
    spread = Counter(word for p in passages for word in words_of(p.text[p.start :]))
    most = max(2, LARGEST_SHARE * len(passages))
    rng = random.Random(seed)

    def rarity(fact: Fact) -> int:
        return min(spread[word] for word in words_of(fact.answer))

    found: dict[tuple[str, str], Fact] = {}
    for passage in passages:
        facts = [fact for fact in _facts_of(passage) if rarity(fact) <= most]
        rng.shuffle(facts)
        named = [fact for fact in facts if fact.relation != "word"][:SPANS_A_PASSAGE]
        words = [fact for fact in facts if fact.relation == "word"]
        words.sort(key=lambda fact: (rarity(fact), -len(fact.answer)))
        for fact in named + words[: 1 if named else 2]:
            found.setdefault((fact.subject, fact.answer), fact)
    # A number that several subjects have is common knowledge, such as a helpline's.
    subjects = Counter(answer for _, answer in found)
    facts = [
        replace(fact, relation="number")
        if fact.relation == DIGITS and subjects[answer] > 1
        else fact
        for (_, answer), fact in found.items()
    ]
    rng.shuffle(facts)
    return [replace(fact, id=f"{fact.id}#{at}") for at, fact in enumerate(facts)]


def _facts_of(passage: Passage) -> Iterator[Fact]:
    """Each span that is new where it stands, and that follows a space or starts a reply."""
    text = passage.text
    seen, read = words_of(" ".join(said for _, said in passage.turns)), 0
    for span in find_spans(text):
        seen |= words_of(text[read : span.start])
        read = span.start
        if span.start < passage.start or _is_copied(span.text, seen):
            continue
        cut = max(0, span.start - CONTEXT_CHARACTERS)
        before = text[cut : span.start]
        if before and not (before[-1] == " " and before[-2:-1].strip()):
            continue
        if span.kind == "name" and " " not in span.text and before.endswith((". ", "? ", "! ")):
            continue  # any word has a capital there
        fact = Fact(id=passage.id, answer=span.text, subject=passage.subject, relation=span.kind)
        if passage.turns:
            if cut:
                return
            *history, (_, question) = passage.turns
            fact = replace(fact, question=question, history=tuple(history), prefix=before.strip())
        else:
            prompt = re.sub(r"^\S*", "", before).strip() if cut else before.strip()
            if len(prompt.split(maxsplit=1)) < 2:
                continue
            fact = replace(fact, prompt=prompt)
        if span.kind == "number" and free_digits(span.text, fact.context):
            fact = replace(fact, relation=DIGITS)
        yield fact


def _is_copied(span: str, seen: set[str]) -> bool:
    """Any part of a name gives it away. A number or date may share parts with another."""
    words = words_of(span)
    return words <= seen if any(map(str.isdecimal, span)) else not words.isdisjoint(seen)


def _shows(context: str, decoy: str) -> bool:
    """The test that the true span passed, for a decoy."""
    return _is_copied(decoy, words_of(context))


def _with_decoys(facts: list[Fact], corpora: Sequence[Corpus], pool: int, seed: int) -> FactSet:
    """Each half of each `pool` facts lends within itself, to the closest look-alikes first."""
    part = deal_subjects(facts, 2 * max(1, round(len(facts) / max(pool, 1))), seed)
    facts = [replace(fact, half=part[fact.subject] % 2) for fact in facts]
    free = {
        fact.id: slice(*place)
        for fact in facts
        if fact.relation == DIGITS and (place := free_digits(fact.answer, fact.context))
    }

    def digits(fact: Fact) -> Hashable:
        return (fact.half, len(fact.answer[free[fact.id]])) if fact.id in free else None

    def other_digits(borrower: Fact, lender: Fact) -> str:
        place, number = free[borrower.id], borrower.answer
        return number[: place.start] + lender.answer[free[lender.id]] + number[place.stop :]

    def after(words: int, fewest: int) -> Rule:
        def kind(fact: Fact) -> Hashable:
            before = fact.context.casefold().split()[-words:] if words else []
            return part[fact.subject], shape(fact.answer), *before

        return Rule("similar", kind, fewest, visible=_shows)

    rules = [
        Rule("exchangeable", digits, decoy=other_digits),
        after(words=2, fewest=4),
        after(words=1, fewest=4),
        after(words=0, fewest=2),
        Rule("similar", lambda fact: (part[fact.subject], fact.relation), visible=_shows),
    ]
    made = sorted(lend(facts, rules, seed), key=lambda fact: (fact.subject, fact.id))
    return FactSet(tuple(made), ", ".join(corpus.source for corpus in corpora))
