"""`llm-triage corpus`."""

from __future__ import annotations

import json
from itertools import islice
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.progress import logger
from llm_triage.core.settings import Loading, Reading, take

PREVIEW_CHARACTERS = 200


def run(
    source: str,
    /,
    *,
    jsonl: Annotated[bool, Parameter(negative=())] = False,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
    show: int = 3,
    split: str | None = None,
    columns: str | None = None,
    encoding: str | None = None,
    offline: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Show how a file is read.

    Example: llm-triage corpus forget.csv --columns prompt,reply

    Parameters
    ----------
    source
        A file, folder, glob, saved data set, or hf:OWNER/NAME:CONFIG:SPLIT.
    jsonl
        Print {"text": ...} for every document, and nothing else.
    as_json
        Print the summary as JSON.
    show
        How many documents the summary shows.
    split
        One document of a text file: line, paragraph or file.
    columns
        The text or chat column, or QUESTION,ANSWER. Default: found by name.
    encoding
        The files' encoding. Default: detected.
    offline
        Take a hub data set from the local hub cache.
    """
    import numpy as np

    from llm_triage.data.data import open_corpora

    reading = take(Reading, {"split": split, "columns": columns, "encoding": encoding})
    (corpus,) = open_corpora(source, "forget", reading, Loading(offline=offline))
    for warning in corpus.warnings:
        logger.warning(f"{_printable(str(warning))}")
    if jsonl:
        for document in corpus:
            print(json.dumps({"text": document.text}))
        return
    sizes, first = corpus.sizes, list(islice(corpus, max(show, 0)))
    middle = int(np.median(sizes))
    if as_json:
        summary = {
            "name": corpus.name,
            "read_as": corpus.notes,
            "documents": len(corpus),
            "dialogues": corpus.dialogues,
            "bytes": {"total": int(sizes.sum()), "median": middle, "max": int(sizes.max())},
            "fingerprint": corpus.fingerprint,
            "warnings": [warning.model_dump() for warning in corpus.warnings],
            "first": [{"id": document.id, "text": document.text} for document in first],
        }
        print(json.dumps(summary, indent=2))
        return
    dialogues = f" ({corpus.dialogues:,} questions or chats)" if corpus.dialogues else ""
    lines = [
        f"name         {corpus.name}",
        f"read as      {'; '.join(corpus.notes)}",
        f"documents    {len(corpus):,}{dialogues}",
        f"bytes        {sizes.sum():,} in all, median {middle:,}, longest {sizes.max():,}",
        f"fingerprint  {corpus.fingerprint[:16]}",
    ]
    for document in first:
        more = "..." * (len(document.text) > PREVIEW_CHARACTERS)
        lines += ["", f"[{document.id}] {document.text[:PREVIEW_CHARACTERS]}{more}"]
    print("\n".join(map(_printable, lines)))


def _printable(text: str) -> str:
    """Line ends and a terminal's control codes, spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
