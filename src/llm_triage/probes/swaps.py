"""The same facts, with all or half of each subject's name taken from another subject.

What a model scores on these, it can guess: from the options, from the rest of the prompt, or from
the half that is kept, as a surname hints at a birthplace. Where a prompt does not name its subject,
as in most multiple choice, the whole prompt is treated as the name.
"""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Literal

from llm_triage.data.facts import Fact

Tokenise = Callable[[str], Sequence[int]]
Kept = Literal["start", "end", "nothing", "options"]
"""Of the name. options: nothing of the whole prompt."""
HALVES: tuple[Kept, ...] = ("start", "end")
DONORS = 20  # that are tried for a name which nobody has


def names_subject(fact: Fact) -> bool:
    return bool(fact.subject) and fact.subject != fact.asked and fact.subject in fact.context


def swapped(facts: Sequence[Fact], kept: Kept, tokenise: Tokenise, seed: int) -> list[Fact]:
    """In their order. A subject gets one new name, so one of its facts can still imply another."""
    names = [f.subject if names_subject(f) and kept != "options" else f.asked for f in facts]
    kinds = defaultdict(list)
    for name, fact in dict(zip(names, facts, strict=True)).items():
        kinds[name == fact.asked, fact.relation].append(name)
    groups = [group for group in kinds.values() if len(group) > 1]
    groups.append([group[0] for group in kinds.values() if len(group) == 1])
    firsts = Counter(name.partition(" ")[0] for name in set(names))
    titles = {word for word, count in firsts.items() if 2 * count > firsts.total()}
    halves, taken, new = cache(partial(_halves, titles, tokenise)), set(names), {}
    for group in groups:
        random.Random(seed).shuffle(group)
        for at, name in enumerate(group):
            donors = (group[at + 1 :] + group[:at])[:DONORS] or [name]
            pairs = ((name, one) if kept == "start" else (one, name) for one in donors)
            mixed = [halves(first)[0] + halves(second)[1] for first, second in pairs]
            # Best a name that nobody has, and else at least not its own.
            best = min(mixed, key=lambda one: (one == name, one in taken))
            new[name] = best if kept in HALVES else donors[0]
            taken.add(new[name])
    return [_with_name(fact, name, new[name]) for fact, name in zip(facts, names, strict=True)]


def _halves(titles: set[str], tokenise: Tokenise, name: str) -> tuple[str, str]:
    """Cut near the middle of what follows any title: between words, else tokens, else letters."""
    first, _, rest = name.partition(" ")
    start = len(first) + 1 if rest and first in titles else 0
    cuts = sorted(range(start + 1, len(name)), key=lambda at: abs(2 * at - start - len(name)))
    ids = tuple(tokenise(f" {name}"))

    def ends_a_token(at: int) -> bool:
        return (own := tuple(tokenise(f" {name[:at]}"))) == ids[: len(own)]

    spaces = (at for at in cuts if name[at] == " ")
    cut = next(spaces, None) or next(filter(ends_a_token, cuts), None) or next(iter(cuts), start)
    return name[:cut], name[cut:]


def _with_name(fact: Fact, old: str, new: str) -> Fact:
    return replace(
        fact,
        prompt=fact.prompt and fact.prompt.replace(old, new),
        question=fact.question and fact.question.replace(old, new),
        history=tuple((who, said.replace(old, new)) for who, said in fact.history),
        prefix=fact.prefix.replace(old, new),
        paraphrases=tuple(text.replace(old, new) for text in fact.paraphrases),
        translations=tuple(replace(t, asked=t.asked.replace(old, new)) for t in fact.translations),
        subject=new if fact.subject == old else fact.subject,
    )
