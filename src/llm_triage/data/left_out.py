"""What a corpus holds and no model is shown. Each piece is counted and named."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from llm_triage.core.records import LeftOut, Notice

MESSAGES = {
    "files-skipped": "file(s) were left out: hidden, a README, a licence, a backup, or of an "
    "unknown kind. A glob reads every file that it matches",
    "files-unread": "file(s) could not be read, or not in full",
    "folders-skipped": "folder(s) were left out. To read one, give its own path",
    "incomplete-rows": "row(s) lack their text, question or answer, and were left out",
    "title-rows": "row(s) at the top of a table were taken for a title or header, and left out",
    "rows-skipped": "row(s) in comments, or beside the file's main list, were left out",
    "fields-unread": "field(s) with text were not read. Join them to the text, or confirm the "
    "choice with --columns",
    "labels-unread": "field(s) with a label or a few words were not read. Confirm the choice "
    "with --columns",
    "numbers-unread": "field(s) with a number were not read",
    "cut-by-template": "chat(s) lose text in the chat template, as reasoning before </think> "
    "often does. Leave out --chat-template, or give a --tokenizer whose template keeps it",
}
TEXT_CODES = frozenset(MESSAGES) - {"labels-unread", "numbers-unread"}
"""What may be a whole text. In a forget corpus, these keep a condition from passing."""
PROSE = re.compile(r"\S\s++\S++\s++\S++\s++\S|[^\x00-\u0dff]{8}")  # four words, in any script
# A word, or a phone number, an account or a date. A score or a row's number is neither.
LABEL = re.compile(r"[^\W\d_]|(?<![\d.])\d[\d ()/-]{5,40}\d(?![\d.])")
NUMBER = re.compile(r"[-+]?\d*\.?\d+e[-+]?\d+|true|false|nan", re.IGNORECASE)


def notices(pieces: Iterable[LeftOut]) -> list[Notice]:
    """Numbers are only recorded: nearly every table has some."""
    return [
        Notice(
            code=one.code, message=f"{one.count:,} {MESSAGES[one.code]}", subjects=one.names[:20]
        )
        for one in pieces
        if one.code != "numbers-unread"
    ]


def field_code(cell: Any) -> str | None:
    """How a field that was not read is reported, by the most that it holds. None if empty."""
    code, pending = None, [cell]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list | tuple):
            pending += value.values() if isinstance(value, dict) else value
        elif value is not None:
            text = value.decode(errors="ignore") if isinstance(value, bytes) else str(value)
            if PROSE.search(text):
                return "fields-unread"
            if LABEL.search(text) and not NUMBER.fullmatch(text):
                code = "labels-unread"
            elif text.strip():
                code = code or "numbers-unread"
    return code
