"""Blocks on standard output."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from llm_triage.render import words
from llm_triage.render.blocks import Block, Card, Heading, Table, Tally, walk

STYLES = {
    "partially-localized": "bold blue",
    "collateral-dominant": "bold yellow",
    "globally-destructive": "bold magenta",
    "intact": "bold red",
    "recoverable": "bold yellow",
    "not-found": "bold green",
    "failed": "bold red",
}
UNWRAPPED = 10_000  # columns of a pipe or a file
GAP, PROSE = 2, 24  # characters between columns, and the least for a column that wraps
ASCII = {"±": "+-", words.MISSING: "-", "×": "x"}
RAISED = {raised: plain for plain, raised in words.SUPERSCRIPTS.items()}


def print_blocks(blocks: Iterable[Block]) -> None:
    """Figures are left to the page."""
    console = Console(highlight=False, width=None if sys.stdout.isatty() else UNWRAPPED)

    def say(*parts: tuple[str, str]) -> None:
        console.print(Text.assemble(*(_text(console, *part) for part in parts)), soft_wrap=True)

    for block in walk(list(blocks)):
        if isinstance(block, str):
            say((block, ""))
        elif isinstance(block, Heading):
            say((block.text, "bold"))
        elif isinstance(block, Table):
            for part in _fitted(block, console.width):
                console.print(_table(console, part))
        elif isinstance(block, Tally):
            say((", ".join(f"{count} {name}" for _, count, name, _ in block.counts), "bold"))
        elif isinstance(block, Card):
            say(
                (block.name, STYLES.get(block.badge.rstrip("?"), "bold")),
                (f" {block.sentence}", ""),
            )
            for term, text in block.facts:
                say((f"  {term}: {text}.", ""))


def _text(console: Console, text: str, style: str = "") -> Text:
    """Never markup, and only what the stream's encoding can hold."""
    text = words.plain(text).replace("−", "-")
    if not console.encoding.startswith("utf"):
        text = re.sub("(?<=10)[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda found: "^" + found[0].translate(RAISED), text)
        text = text.translate(str.maketrans(ASCII))
        text = text.encode(console.encoding, "backslashreplace").decode(console.encoding)
    return Text(text, style=style)


def _fitted(block: Table, width: int) -> Iterator[Table]:
    """A table that is too wide goes in parts, which each start with the first column."""
    needs = [
        GAP + max([*map(len, pair), *(min(len(cell.text), PROSE) for cell in column)])
        for pair, *column in zip(block.headings, *block.cells, strict=True)
    ]
    parts = [[0]]
    for at in range(1, len(needs)):
        if len(parts[-1]) > 1 and sum(needs[k] for k in (*parts[-1], at)) > width:
            parts.append([0])
        parts[-1].append(at)
    for part in parts:
        rows = [[row[at] for at in part] for row in block.rows]
        yield replace(block, columns=[block.columns[at] for at in part], rows=rows)


def _table(console: Console, block: Table) -> rich.table.Table:
    table = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for pair, numeric in zip(block.headings, block.numeric, strict=True):
        heading = Text("\n").join(_text(console, part) for part in pair if part)
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in block.cells:
        table.add_row(*(_text(console, c.text, STYLES.get(c.label or "", "")) for c in row))
    return table
