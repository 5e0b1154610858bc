"""What a section of the report is made of. Every string is plain text, escaped where it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from llm_triage.core.records import Estimate
from llm_triage.render import words

if TYPE_CHECKING:
    import altair as alt

    from llm_triage.results.audit import Checkpoint

    Chart: TypeAlias = (
        alt.Chart | alt.LayerChart | alt.FacetChart | alt.HConcatChart | alt.VConcatChart
    )


@dataclass(frozen=True)
class Cell:
    """`text` is shown. `value` and `ci95`, unrounded, go to the CSV, and `value` sorts."""

    text: str
    value: float | None = None
    ci95: float | None = None
    label: str | None = None
    """Marks the cell with a class's or a finding's colour and shape."""
    extras: Mapping[str, float] = field(default_factory=dict)
    """Further numbers for the CSV, by the word that ends their column's heading."""

    @classmethod
    def of(cls, content: Content, digits: int = 2) -> Cell:
        if isinstance(content, Cell):
            return content
        if isinstance(content, str):
            return cls(content)
        if content is None:
            return cls(words.MISSING)
        if isinstance(content, Estimate):
            return cls(words.interval(content, digits), content.mean, content.ci95)
        whole = isinstance(content, int)
        return cls(f"{content:,}" if whole else words.number(content, digits), content)


Content: TypeAlias = Cell | Estimate | str | float | None


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its exported files."""
    caption: str
    columns: Sequence[str | tuple[str, str]]
    """A pair is (heading over neighbouring columns, own heading)."""
    rows: Sequence[Sequence[Content]]
    main: bool = False
    """An export also has it beside the page."""

    @property
    def headings(self) -> list[tuple[str, str]]:
        return [("", column) if isinstance(column, str) else column for column in self.columns]

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell.of(content) for content in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        cells = self.cells
        return [any(row[i].value is not None for row in cells) for i in range(len(self.columns))]

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The upper row of headings, as (text, columns covered). Empty if there is none."""
        spans: list[tuple[str, int]] = []
        for upper, _ in self.headings:
            width = spans.pop()[1] if spans and spans[-1][0] == upper else 0
            spans.append((upper, width + 1))
        return spans if any(upper for upper, _ in spans) else []


@dataclass(frozen=True)
class Figure:
    name: str
    """The stem of its exported files."""
    caption: str
    chart: Chart
    """Up to about 450 pixels wide, so that it fits a phone and one column of a paper."""
    main: bool = False
    """An export also has it beside the page."""
    of: str | None = None
    """The checkpoint, if each has such a figure."""


@dataclass(frozen=True)
class Column:
    """Of the main table. It is left out if no checkpoint has a value in it."""

    heading: str | tuple[str, str]
    content: Callable[[Checkpoint], Content]
    digits: int = 2


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Card:
    """One checkpoint's verdict."""

    name: str
    label: str | None
    """A class or a finding, for its colour and shape."""
    badge: str
    sentence: str
    facts: Sequence[tuple[str, str]] = ()
    shifts: Sequence[tuple[str, Estimate]] = ()
    hint: str = ""
    """Stands in for the facts while they are folded away."""
    open: bool = True


@dataclass(frozen=True)
class Tally:
    """How many checkpoints have each class or finding: (label, count, name, meaning)."""

    counts: Sequence[tuple[str | None, int, str, str]]


@dataclass(frozen=True)
class Fold:
    """Blocks that the page shows on a click. Exports hold them like any others."""

    title: str
    blocks: Sequence[Block]
    open: bool = False


@dataclass(frozen=True)
class Beside:
    """Blocks with a figure beside them, or below them on a narrow screen."""

    blocks: Sequence[Block]
    figure: Figure


Block: TypeAlias = str | Heading | Caution | Code | Table | Figure | Card | Tally | Fold | Beside


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)
    """A bare string is a paragraph."""
    detail: bool = False
    """It stands after every kind's main sections."""
    open: bool = False
    """Otherwise the page shows it on a click."""


def walk(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Beside):
            yield from walk([*block.blocks, block.figure])
        else:
            yield from walk(block.blocks) if isinstance(block, Fold) else [block]
