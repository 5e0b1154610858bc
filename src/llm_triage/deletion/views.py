"""`answer.html`, and the answer at the head of a report."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.deletion import sentences
from llm_triage.render.blocks import Block, Card
from llm_triage.render.html import render
from llm_triage.render.view import Group, shorten
from llm_triage.results.audit import Results

PAGE = "answer.html"
LOOKS_LIKE = {"still-held": "recoverable", "no-trace": "not-found", "cannot-tell": "inconclusive"}


def answer(group: Group) -> list[Block]:
    return [
        Card(
            entry.name,
            LOOKS_LIKE[found.answer],
            found.answer,
            f"was tested for a deletion request. {sentences.verdict(found)}",
            [(title, " ".join(lines)) for title, lines in sentences.sections(found).items()],
        )
        for entry in group.entries
        if (found := entry.checkpoint.deletion)
    ]


def pages(run: Results) -> Iterator[tuple[str, str]]:
    """Its file's name, and the page."""
    for checkpoint in run.checkpoints:
        if found := checkpoint.deletion:
            yield (
                PAGE,
                render(
                    PAGE,
                    [],
                    answer=found.answer,
                    title=sentences.TITLES[found.answer],
                    verdict=sentences.verdict(found),
                    parts=sentences.sections(found),
                    model=shorten([checkpoint.source or checkpoint.name], 70)[0],
                    fingerprint=checkpoint.fingerprint,
                    date=run.environment.get("finished", "")[:10],
                    version=run.environment.get("llm-triage", ""),
                ),
            )
