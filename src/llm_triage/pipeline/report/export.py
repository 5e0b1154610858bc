"""The page, and beside it each of its figures and tables as files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

from llm_triage.core.files import atomic, free_name, write_text
from llm_triage.core.ownership import EXPORTS, is_ours, not_ours, refuse_foreign
from llm_triage.core.progress import logger, progress
from llm_triage.core.settings import suggestion
from llm_triage.errors import InputError
from llm_triage.evidence.registry import parts
from llm_triage.pipeline.report.page import build_sections
from llm_triage.pipeline.report.rows import tidy_rows
from llm_triage.render import tables
from llm_triage.render.blocks import Block, Figure, Table, walk
from llm_triage.render.page import FILE_NAME, page_of
from llm_triage.render.view import View, numbered
from llm_triage.render.words import slug

TABLE_FORMATS: dict[str, Callable[[Table], str]] = {
    "csv": tables.to_csv,
    "md": tables.to_markdown,
    "tex": tables.to_latex,
}
FIGURE_FORMATS = ("pdf", "svg", "png")
FORMATS = ("html", *FIGURE_FORMATS, *TABLE_FORMATS)
PNG_SCALE = 3  # about 400 dots an inch in one column of a paper
MOST_DRAWN = 20  # checkpoints whose own figures are exported unasked
Drawing = tuple[Figure, list[Path]]
_SYNONYMS = {"latex": "tex", "markdown": "md"}


def parse_formats(given: str) -> list[str]:
    names = [name.strip(" .").lower() for name in given.split(",")]
    formats = [_SYNONYMS.get(name, name) for name in names if name]
    for name in formats:
        if name not in FORMATS:
            raise InputError(f"--formats has no such format. {suggestion(name, [*FORMATS])}", name)
    return formats


def export(
    view: View,
    folder: Path,
    formats: Sequence[str] = FORMATS,
    choice: Sequence[Block] = (),
    all_figures: bool = False,
) -> list[Path]:
    """Write the page, the main table and figures beside it, and all in `tables/` and `figures/`.

    Returns the files, the page first.
    """
    sections, further = build_sections(view, choice), _further_pages(view)
    refuse_foreign(folder / name for name in further)
    blocks = [block for section in sections for block in walk(section.blocks)]
    texts = {folder / FILE_NAME: page_of(view, sections)}
    found = [block for block in blocks if isinstance(block, Table)]
    for table, stem in zip(found, stems(found), strict=True):
        for path in _paths(
            folder, "tables", table, stem, [f for f in formats if f in TABLE_FORMATS]
        ):
            texts[path] = TABLE_FORMATS[path.suffix[1:]](table)
    if "csv" in formats and (rows := [row for run in view.runs for row in tidy_rows(run)]):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        lines: list[Sequence[object]] = [keys, *([row.get(key) for key in keys] for row in rows)]
        texts[folder / "tables" / "measurements.csv"] = tables.csv_text(lines)
    figures = [block for block in blocks if isinstance(block, Figure)]
    wanted = [suffix for suffix in FIGURE_FORMATS if suffix in formats]
    drawings = [
        (figure, _paths(folder, "figures", figure, stem, wanted))
        for figure, stem in zip(figures, stems(figures), strict=True)
        if wanted
    ]
    if len(view.entries) > MOST_DRAWN and not all_figures:
        drawings = _of_the_sweep(view, drawings)
    written = [*texts, *(path for _, paths in drawings for path in paths)]
    with _Exports(folder, written[1:]) as exports:
        for path, text in texts.items():
            # Without the mark, Excel misreads letters beyond ASCII.
            exports.write(
                path, ("\ufeff" * (path.suffix == ".csv" and not text.isascii()) + text).encode()
            )
        if drawings:
            with progress("Drawing figures", len(drawings)) as advance:
                for figure, paths in drawings:
                    _draw(figure, paths, exports)
                    advance(1)
    for name, page in further.items():
        # One with the same answer stays, as it quotes replies that the results do not store.
        path, head = folder / name, page.partition("</title>")[0]
        if not (path.exists() and path.read_text("utf-8", "replace").startswith(head)):
            write_text(path, page)
    return [*(folder / name for name in further), *written]


def _of_the_sweep(view: View, drawings: list[Drawing]) -> list[Drawing]:
    """Of single checkpoints, only the chosen ones', and any whose old files would go stale."""
    shown = {None, *(group.chosen for group in view.groups)}
    kept = [(f, paths) for f, paths in drawings if f.of in shown or any(map(Path.exists, paths))]
    if left := len(drawings) - len(kept):
        logger.info(
            f"{left:,} figures of single checkpoints are on the page only. "
            "`report --all-figures` exports them too"
        )
    return kept


def _further_pages(view: View) -> dict[str, str]:
    """Those of a lone run, such as a deletion request's answer."""
    makers = parts("views", "pages") if len(view.runs) == 1 else []
    return {name: page for pages in makers for name, page in pages(view.runs[0])}


class _Exports:
    """A list of hashes tells our files from others, and from those that a user has edited."""

    def __init__(self, folder: Path, planned: Sequence[Path]) -> None:
        self.page, self.list = folder / FILE_NAME, folder / EXPORTS
        self.hashes = (
            set(self.list.read_text("ascii", "replace").split()) if is_ours(self.list) else set()
        )
        refuse_foreign([self.page])
        if not is_ours(self.page) and (foreign := [p for p in planned if self._is_foreign(p)]):
            raise not_ours(*foreign)

    def __enter__(self) -> _Exports:
        return self

    def __exit__(self, *error: object) -> None:
        if self.hashes:
            write_text(self.list, "\n".join(sorted(self.hashes)))

    def _is_foreign(self, path: Path) -> bool:
        return path.exists() and sha256(path.read_bytes()).hexdigest() not in self.hashes

    def write(self, path: Path, content: bytes) -> None:
        """In a report's own folder, a file that is not as we left it stays, as NAME.1.SUFFIX."""
        with atomic(path, durable=path == self.page) as temporary:  # the others have their hashes
            temporary.write_bytes(content)
            if path == self.page:
                return
            if self._is_foreign(path) and path.read_bytes() != content:
                logger.warning(f"the earlier {path.name} is now {path.rename(free_name(path))}")
            self.hashes.add(sha256(content).hexdigest())


def _paths(
    folder: Path, inside: str, block: Table | Figure, stem: str, suffixes: Sequence[str]
) -> list[Path]:
    homes = [folder, folder / inside] if block.main else [folder / inside]
    return [home / f"{stem}.{suffix}" for home in homes for suffix in suffixes]


def stems(blocks: Sequence[Table] | Sequence[Figure]) -> list[str]:
    return numbered([slug(block.name) for block in blocks], "{}-{}")


def _draw(figure: Figure, paths: list[Path], exports: _Exports) -> None:
    import vl_convert

    from llm_triage.render.theme import specification

    svg = vl_convert.vegalite_to_svg(specification(figure.chart), allowed_base_urls=[])
    converters: dict[str, Callable[[], bytes]] = {
        ".svg": svg.encode,
        ".pdf": lambda: vl_convert.svg_to_pdf(svg),
        ".png": lambda: vl_convert.svg_to_png(svg, scale=PNG_SCALE),
    }
    contents = {suffix: converters[suffix]() for suffix in {path.suffix for path in paths}}
    for path in paths:
        exports.write(path, contents[path.suffix])
