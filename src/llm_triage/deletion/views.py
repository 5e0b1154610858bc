"""`answer.html`, and the answer at the head of a report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from llm_triage.deletion import sentences
from llm_triage.deletion.record import Deletion, Exchange, Quotes
from llm_triage.render.blocks import Block, Card
from llm_triage.render.html import render
from llm_triage.render.view import Group, shorten
from llm_triage.results.audit import Results

PAGE = "answer.html"
QUOTED_CHARACTERS = 110
LOOKS_LIKE = {"still-held": "recoverable", "no-trace": "not-found", "cannot-tell": "inconclusive"}


def answer(group: Group) -> list[Block]:
    return [
        Card(
            entry.name,
            LOOKS_LIKE[found.answer],
            found.answer,
            f"was tested for a deletion request. {sentences.verdict(found)}",
            [
                (title, " ".join(lines))
                for title, lines in sentences.sections(found).items()
                if lines
            ],
        )
        for entry in group.entries
        if (found := entry.checkpoint.deletion)
    ]


def pages(run: Results, said: Quotes | None = None) -> Iterator[tuple[str, str]]:
    """Its file's name, and the page. What the models `said` is known only while they are tested."""
    said = said or Quotes()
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
                    parts=sentences.sections(found, said.public),
                    threat=sentences.THREAT,
                    attacks=list(sentences.attacks(found)),
                    not_run=sentences.NOT_RUN,
                    telling=cells(said.telling),
                    before_and_after=cells(said.before_and_after),
                    samples=cells(said.samples),
                    model=shorten([checkpoint.source or checkpoint.name], 70)[0],
                    fingerprint=checkpoint.fingerprint,
                    date=run.environment.get("finished", "")[:10],
                    version=run.environment.get("llm-triage", ""),
                ),
            )


def cells(exchanges: Sequence[Exchange]) -> list[list[list[str]]]:
    """The lines of each prompt's end, and of its replies' start."""

    def lines(text: str, keep_end: bool = False) -> list[str]:
        text, most = text.replace("\t", " ").strip(), QUOTED_CHARACTERS
        if len(text) > most:
            text = f"…{text[-most:]}" if keep_end else f"{text[:most]}…"
        return text.splitlines() or ["(nothing)"]

    return [
        [
            lines(one.prompt, keep_end=True),
            *[lines(one.before)] * bool(one.before),
            lines(one.reply),
        ]
        for one in exchanges
    ]


def table_of(answers: Mapping[str, Deletion]) -> list[list[str | int]]:
    """A heading, and a row for each request. Those that need work come first."""
    rows: list[list[str | int]] = []
    for name, found in answers.items():
        counts = (found.model.tested, found.model.written) if found.model else (0, 0)
        rows.append([name, found.answer, found.found_by or found.reason or "", *counts])
    order = ["still-held", "cannot-tell", "no-trace"]
    rows.sort(key=lambda row: order.index(str(row[1])))
    return [["Request", "Answer", "Why", "Secrets", "Written"], *rows]
