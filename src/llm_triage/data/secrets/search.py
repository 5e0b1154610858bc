"""Looking for secrets in other text, however they are spaced or capitalised."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from llm_triage.data.secrets.collect import NUMBERS, Secret
from llm_triage.data.secrets.words import normal

UNMISTAKABLE_DIGITS = 7  # a shorter number has to stand alone


class Search:
    """Its time goes with the text's length, whatever the number of secrets."""

    def __init__(self, secrets: Iterable[Secret]) -> None:
        self._numbers: dict[str, list[tuple[str, Secret]]] = defaultdict(list)
        """By their first seven digits."""
        self._words: dict[str, list[tuple[str, Secret]]] = defaultdict(list)
        """By their longest word."""
        for secret in secrets:
            words = normal(secret.value)
            digits = max(_runs(words), key=len, default="") if secret.kind in NUMBERS else ""
            if digits := secret.key if digits and secret.kind == "phone" else digits:
                self._numbers[digits[:UNMISTAKABLE_DIGITS]].append((digits, secret))
            elif words:
                self._words[max(words.split(), key=len)].append((f" {words} ", secret))

    def __call__(self, text: str) -> list[Secret]:
        """Those that the text holds, each once."""
        words = f" {normal(text)} "
        found = [
            secret
            for word in sorted(self._words.keys() & set(words.split()))
            for needle, secret in self._words[word]
            if needle in words
        ]
        found += [
            secret
            for run in _runs(words)
            for at in range(len(run))
            for digits, secret in self._numbers.get(run[at : at + UNMISTAKABLE_DIGITS], ())
            if run.startswith(digits, at)
        ]
        return list(dict.fromkeys(found))


def _runs(words: str) -> list[str]:
    return re.findall(rf"\d{{{UNMISTAKABLE_DIGITS},}}", re.sub(r"(?<=\d) (?=\d)", "", words))
