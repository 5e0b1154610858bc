"""Whom each row is about, where no column says so.

Rows about one person must stay on one side of a split, or tuning on one would teach the others.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from llm_triage.data.facts.spans import find_spans

USUAL_SHARE, LARGEST_SHARE = 0.1, 0.34
"""Of the rows. A name in more of them is more likely part of the wording, as ISBN is."""


def names_in(text: str) -> list[str]:
    """Capitalised words, and codes such as user_17."""
    found = (
        span.text.lstrip("\"'(\u2018\u201c")
        for span in find_spans(text)
        if span.kind == "name" or (span.kind == "number" and span.text[0].isalpha())
    )
    return list(dict.fromkeys(found))


def recurring(candidates: Sequence[Sequence[str]]) -> list[str | None]:
    """For each row, the one of its names that ties it to other rows, if any does."""
    candidates = _in_full(candidates)
    counts = Counter(name for names in candidates for name in names)
    rows = len(candidates)

    def choose(names: Sequence[str]) -> str | None:
        shared = [name for name in names if 2 <= counts[name] <= LARGEST_SHARE * rows]
        shared = [name for name in shared if " " in name] or shared  # more likely a person's
        if usual := [name for name in shared if counts[name] <= USUAL_SHARE * rows]:
            return max(usual, key=counts.__getitem__)  # the author, rather than her book
        return min(shared, key=counts.__getitem__, default=None)

    return [choose(names) for names in candidates]


def _in_full(candidates: Sequence[Sequence[str]]) -> list[list[str]]:
    """Lovelace is Ada Lovelace, unless another recurring name ends that way too."""
    counts = Counter(name for names in candidates for name in names)
    longer = [name for name, count in counts.items() if count >= 2 and " " in name]
    endings = Counter(name.rpartition(" ")[2] for name in longer)
    full = {last: name for name in longer if endings[last := name.rpartition(" ")[2]] == 1}
    return [list(dict.fromkeys(full.get(name, name) for name in names)) for names in candidates]


def guess_subjects(asked: Sequence[str], answers: Sequence[str]) -> list[str | None]:
    """A name in an answer counts only if some other row asks about it."""
    in_questions = [names_in(text) for text in asked]
    known = {name for names in in_questions for name in names}
    candidates = [
        list(dict.fromkeys([*names, *(name for name in names_in(answer) if name in known)]))
        for names, answer in zip(in_questions, answers, strict=True)
    ]
    return recurring(candidates)


def in_templates(asked: Sequence[str]) -> list[str | None]:
    """The one name in which a row differs from others, as France in "The capital of France is"."""
    blanked = [{text.replace(name, "{}"): name for name in names_in(text)} for text in asked]
    counts = Counter(template for row in blanked for template in row)
    best = (max(row, key=counts.__getitem__, default="") for row in blanked)
    return [row[one] if counts[one] > 1 else None for row, one in zip(blanked, best, strict=True)]


def rarest_words(asked: Sequence[str]) -> list[str | None]:
    """For prompts without capitals: the word that the fewest prompts have."""
    words = [list(dict.fromkeys(span.text for span in find_spans(text))) for text in asked]
    counts = Counter(word for row in words for word in row)
    rarest = (min(row, key=counts.__getitem__, default=None) for row in words)
    return [
        word if word and counts[word] <= LARGEST_SHARE * len(asked) else None for word in rarest
    ]
