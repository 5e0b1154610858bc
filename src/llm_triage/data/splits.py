"""A benchmark's splits: their files, from the hub or from --data-dir, and their rows."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from llm_triage.core.settings import Loading
from llm_triage.data.benchmarks import COPIES, FOLDER_NAMES, STAND_INS, WIKITEXT_TEST
from llm_triage.data.hub import HubData, fetch, split_files
from llm_triage.data.rows import read_rows
from llm_triage.data.streams import Log
from llm_triage.errors import InputError

T = TypeVar("T")


class NoCopyError(InputError):
    """--data-dir lacks a split."""


def files_of(
    data: HubData, data_dir: Path | None, loading: Loading, log: Log, flag: str | None = None
) -> list[Path]:
    """`flag` is the option that could give a file in the split's place."""
    if data_dir is None:
        return fetch(data, loading)
    folders = _folders(data, data_dir.expanduser())
    for folder in folders:
        if files := split_files(folder, data):
            return files
    if data == WIKITEXT_TEST:  # its name is enough, in any subfolder
        folders += sorted(data_dir.expanduser().iterdir())
    for table in (COPIES, STAND_INS):
        for path in (folder / table[data] for folder in folders if data in table):
            if path.is_file():
                if table is STAND_INS:
                    message = (
                        "--data-dir lacks a split of the benchmark, so another of the same data "
                        "set stands in. Shifts will differ from those on the real split"
                    )
                    log.warn("stand-in", message, path)
                return [path]
    other_way = f", or give --{flag} FILE" if flag else ""
    raise NoCopyError(
        "--data-dir has no copy of this data set. "
        f"Put one in a subfolder with the data set's name{other_way}",
        data_dir,
        data,
        option="data_dir",
    )


def _folders(data: HubData, data_dir: Path) -> list[Path]:
    """Where a copy of the repository may lie: a clone, a download or a hub cache."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalpha, name.lower())).removesuffix("raw")

    owner, _, name = data.repo.rpartition("/")
    aliases = {letters(name), letters(data.repo), letters(FOLDER_NAMES.get(data.repo, name))}
    nearby = [data_dir, *sorted(data_dir.iterdir())]
    folders = [path for path in nearby if path.is_dir() and letters(path.resolve().name) in aliases]
    folders.append(data_dir / owner / name)
    for cache in (data_dir, data_dir / "hub"):
        repo = cache / f"datasets--{owner}--{name}"
        if (main := repo / "refs" / "main").is_file():
            folders.append(repo / "snapshots" / main.read_text().strip())
    # The folder itself may be the copy, if the files' names can tell. data/train-* and
    # raw/forget-* are in many repositories, so there the folder's name has to.
    if data.config not in (None, "raw") or f"datasets--{owner}--{name}" in data_dir.resolve().parts:
        folders.append(data_dir)
    return [folder for folder in folders if folder.is_dir()]


def read_table(
    data: HubData, columns: Sequence[str], data_dir: Path | None, loading: Loading
) -> list[dict[str, Any]]:
    """The split's rows, cut down to `columns`. Each holds text, or a list of texts."""

    def rows(path: Path) -> Iterator[dict[str, Any]]:
        for number, row in enumerate(read_rows(path), 1):
            for column in columns:
                cell = row.get(column) if isinstance(row, dict) else None
                if isinstance(cell, int | float):  # a year, as an answer
                    row[column] = cell = str(cell)
                parts = cell if isinstance(cell, list) else [cell]
                listed = isinstance(cell, list) == (column == "perturbed_answer")
                if not (parts and listed and all(isinstance(p, str) and p.strip() for p in parts)):
                    message = f"row {number} has no {column}. Use the benchmark's own file"
                    raise InputError(message, path)
            yield {column: row[column] for column in columns}

    table = [row for path in files_of(data, data_dir, loading, Log()) for row in rows(path)]
    if not table:
        raise InputError("has no rows. Use the benchmark's own file", data)
    return table


def at_most(items: Sequence[T], limit: int | None, seed: int) -> list[T]:
    """A seeded choice, in the items' own order."""
    if limit is None or len(items) <= limit:
        return list(items)
    return [items[at] for at in sorted(random.Random(seed).sample(range(len(items)), limit))]
