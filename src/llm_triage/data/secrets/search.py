"""Looking for a request's secrets in other text, however they are spaced or capitalised."""

from __future__ import annotations

import re
from collections.abc import Sequence

from llm_triage.data.secrets.collect import NUMBERS, Secret
from llm_triage.data.secrets.spans import normal

UNMISTAKABLE_DIGITS = 7  # a shorter number has to stand alone


class Search:
    def __init__(self, secrets: Sequence[Secret]) -> None:
        self._needles = [_needle(secret) for secret in secrets]

    def __call__(self, text: str | Prepared) -> list[int]:
        """The places in `secrets` of those that the text holds."""
        text = Prepared(text) if isinstance(text, str) else text
        return [
            at
            for at, (needle, joined) in enumerate(self._needles)
            if needle in (text.joined if joined else text.words)
        ]


class Prepared:
    """A text that several searches share."""

    def __init__(self, text: str) -> None:
        self.words = f" {normal(text)} "
        self.joined = re.sub(r"(?<=\d) (?=\d)", "", self.words)


def _needle(secret: Secret) -> tuple[str, bool]:
    """And whether it is looked for with the spaces between digits taken out."""
    words = normal(secret.value) or secret.value
    if secret.kind not in NUMBERS or len(secret.key) < UNMISTAKABLE_DIGITS:
        return (f" {words} " if words.isascii() else words), False  # some scripts have no spaces
    last_run = re.findall(r"\d+", re.sub(r"(?<=\d) (?=\d)", "", words))[-1]
    if secret.kind == "phone" or len(last_run) >= UNMISTAKABLE_DIGITS:
        return (secret.key if secret.kind == "phone" else last_run), True
    return f" {words} ", False
