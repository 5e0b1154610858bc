"""Warnings about corpora that can be read, but are probably not what was meant."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from llm_triage.core.records import Notice
from llm_triage.core.settings import Protocol
from llm_triage.data import left_out
from llm_triage.data.corpus import Corpus
from llm_triage.data.sampling import Draw

SHORT_BYTES = 40  # headings and stock phrases turn up anywhere
OTHER_ROLE_WORDS = {
    "forget": {"retain", "adjacent", "generic", "holdout", "wikitext"},
    "adjacent": {"forget"},
    "generic": {"forget"},
}


def mixups(
    corpora: Sequence[Corpus], draws: Sequence[Draw], protocol: Protocol, for_shifts: bool = True
) -> list[Notice]:
    """What shows only across corpora or after drawing. Each corpus has its own `warnings` too."""
    found = [notice for pair in combinations(corpora, 2) for notice in _overlap(*pair)]
    for corpus, drawn in zip(corpora, draws, strict=True):
        found += [*_suspicious(corpus, drawn), *left_out.notices(drawn.left_out)]
    if not for_shifts:
        return found
    found += _unequal(corpora, draws)
    as_chat = protocol.chat_template or protocol.score == "answer"
    if as_chat and not any(corpus.dialogues for corpus in corpora):
        message = (
            "No corpus holds questions or chats, so --chat-template and --score answer "
            "change nothing. Name the columns with --columns QUESTION,ANSWER"
        )
        found.append(Notice(code="no-dialogues", message=message))
    return found


def _label(corpus: Corpus) -> str:
    return f"{corpus.role}/{corpus.name}"


def _overlap(one: Corpus, other: Corpus) -> Iterator[Notice]:
    subjects = [_label(one), _label(other)]
    if one.fingerprint == other.fingerprint:
        effect = "it counts twice" if one.role == other.role else "their shifts cannot differ"
        message = f"Two corpora have the same content, so {effect}. Check the files"
        yield Notice(code="same-corpus", message=message, subjects=subjects)
        return
    if one.role == other.role:
        return
    _, here, there = np.intersect1d(one.keys, other.keys, return_indices=True)
    pairs = zip(here.tolist(), there.tolist(), strict=True)
    shared = sorted(a for a, b in pairs if one[a].text == other[b].text)
    many = len(shared) >= 0.05 * min(len(one), len(other))
    if shared and (many or one.sizes[shared].max() >= SHORT_BYTES):
        message = (
            f"{len(shared):,} of the texts are in both the {one.role} and the {other.role} role, "
            "which pulls their shifts together. Keep each text in one role"
        )
        examples = [f"document {one[index].id}" for index in shared[:3]]
        yield Notice(code="overlap", message=message, subjects=subjects + examples)


def _suspicious(corpus: Corpus, drawn: Draw) -> Iterator[Notice]:
    def notice(code: str, message: str) -> Notice:
        return Notice(code=code, message=message, subjects=[_label(corpus)])

    last_part = re.split(r"[/\\]", corpus.source.rstrip("/\\"))[-1]
    words = set(re.findall("[a-z]+", last_part.lower()))
    if words & OTHER_ROLE_WORDS[corpus.role] and corpus.role not in words:
        yield notice(
            "role-name",
            f"The name of a {corpus.role} file suggests another role. Are two files swapped?",
        )
    if len(corpus) >= 10 and 2 * len(np.unique(corpus.keys)) < len(corpus):
        yield notice(
            "repeated-texts",
            "Over half of a corpus's documents repeat others, so its interval is too narrow. "
            "Remove the repeats, or check --columns",
        )
    if drawn.unknown_share > 0.01:
        yield notice(
            "unknown-tokens",
            f"{drawn.unknown_share:.0%} of a corpus's tokens stand for text that the tokenizer "
            "cannot spell, so the model never sees that text. Check --tokenizer and --encoding",
        )
    lengths = [len(sample.ids) for sample in drawn.subsets[0]]
    if np.median(lengths) < 5:
        yield notice(
            "short-texts",
            "Most samples of a corpus have under 5 tokens, as labels or ids would. "
            "See what was read with `llm-triage corpus`, and check --columns",
        )


def _unequal(corpora: Sequence[Corpus], draws: Sequence[Draw]) -> Iterator[Notice]:
    counts = [len(drawn.subsets[0]) for drawn in draws]
    if len(set(counts)) < 2:
        return
    least = min(counts)
    hint = (
        f"--samples {equal_samples(draws)} gives them all equal subsets"
        if least > 1
        else "Add text to the smallest"
    )
    yield Notice(
        code="unequal-samples",
        message=f"The corpora have from {least} to {max(counts)} samples in a subset, "
        f"and a shift depends on that number. {hint}",
        subjects=[_label(c) for c, n in zip(corpora, counts, strict=True) if n < max(counts)],
    )


def equal_samples(draws: Sequence[Draw]) -> int:
    """A --samples that every corpus exceeds. Half the smallest, so that its subsets differ."""
    return max(1, min(len(d.subsets[0]) // (2 if d.whole else 1) for d in draws))
