"""The rows of one file, whatever its format."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from llm_triage.data import office
from llm_triage.data.cells import key
from llm_triage.data.columns import IDS, KNOWN
from llm_triage.data.json_rows import json_rows, starts_with_lines_of
from llm_triage.data.streams import PACKED_SUFFIXES, Log, TextFile, check_expansion, chunks
from llm_triage.data.tables import TITLE_ROWS, column_names, looks_like_a_table, table_rows
from llm_triage.errors import InputError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TAB_SUFFIXES = (".tsv", ".tab")
ROW_SUFFIXES = (*JSON_SUFFIXES, *TAB_SUFFIXES, ".csv", ".parquet", ".pq", ".arrow", ".feather")
TEXT_SUFFIXES = (".txt", ".text", ".md", ".rst", ".raw", ".tokens")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
DATA_SUFFIXES = ROW_SUFFIXES + TEXT_SUFFIXES
ARROW_MAGIC = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")


def suffix(path: Path) -> str:
    """The suffix that tells the format: .jsonl for a.JSONL.gz."""
    packed = path.suffix.lower() in PACKED_SUFFIXES
    return Path(path.stem if packed else path.name).suffix.lower()


def stem(path: Path) -> str:
    """The name without the suffixes of a format or a compression: a for a.JSONL.gz."""
    name = path.stem if path.suffix.lower() in PACKED_SUFFIXES else path.name
    return Path(name).stem if suffix(path) in (*DATA_SUFFIXES, *office.SUFFIXES) else name


def read_rows(
    path: str | os.PathLike[str],
    encoding: str | None = None,
    known: Collection[str] = (),
    log: Log | None = None,
) -> Iterator[Any]:
    """The rows of a JSON, JSON lines, CSV, TSV, Excel, Parquet or Arrow file.

    A table gives dictionaries of strings, or lists where it has no header. `known` are column
    names, beyond the usual ones, by which to find a header under title rows.
    """
    names, log, path = KNOWN | {key(name) for name in known}, log or Log(), Path(path)
    if (rows := sheet_rows(path, names, log, whole=False)) is not None:
        return iter(rows)
    if path.suffix.lower() in WORKBOOK_SUFFIXES and path.is_file():
        gaps = [gap for one in office.unpack(path, "") for gap in getattr(one, "gaps", ())]
        cause = "no sheet has a header with known columns. Add one, such as question,answer"
        raise InputError(office.GAPS[gaps[0]] if gaps else cause, path)
    opened = open_file(path, encoding, names, log)
    return table_rows(opened, False, names, log) if isinstance(opened, TextFile) else opened


def sheet_rows(
    path: Path, known: Collection[str], log: Log, whole: bool = True
) -> list[dict[str, str]] | None:
    """A workbook's rows, under headers that have a `known` column.

    If it must be read `whole`, every sheet has to start with one. Otherwise titles and sheets of
    notes are left out, and a row of one of several sheets has that one's name under `sheet`.
    """
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return None
    try:
        from llm_triage.data.office import sheets

        office.check_size(path)
        found, others = sheets.contents(path)
    except InputError:
        raise
    except Exception:  # `office.unpack` names the cause
        return None
    names, depth = set(known) - set(IDS), 1 if whole else TITLE_ROWS
    hits = {n: [len(names & set(map(key, row))) for row in found[n][:depth]] for n in found}
    fewest = 1 if whole else min(2, max(map(max, hits.values()), default=0)) or 1
    tables = {n: found[n][h.index(max(h)) :] for n, h in hits.items() if max(h) >= fewest}
    if not tables or (whole and len(tables) < len(found)):
        return None
    log.note("Excel")
    if others:
        log.leave_out("rows-skipped", f"{path} (comments, pictures or formulas)", len(others))
    for name in (name for name in found if name not in tables):
        log.leave_out("rows-skipped", f"{path} (sheet {name})", len(found[name]))
    rows = []
    for name, (header, *body) in tables.items():
        width = max(map(len, [header, *body]))
        columns = column_names(header + [""] * (width - len(header)), known, path)
        origin = {"sheet": name} if len(tables) > 1 and not whole else {}
        rows += [origin | dict(zip_longest(columns, row, fillvalue="")) for row in body]
    return rows


def open_file(
    path: Path, encoding: str | None, known: Collection[str], log: Log
) -> Iterator[Any] | TextFile:
    """The file's rows, or the file itself if it is plain text."""
    if path.exists() and not path.is_file():
        raise InputError("this is a folder, a pipe or a device. Give a file", path)
    if is_arrow(path):
        return _arrow_rows(path, next(chunks(path))[:6], log)
    file, kind = TextFile(path, encoding, log), suffix(path)
    if kind in JSON_SUFFIXES or starts_with_lines_of(dict, file.head):
        return json_rows(file, known, log)
    if kind == ".csv" or kind in TAB_SUFFIXES or looks_like_a_table(file.head, known):
        return table_rows(file, kind != ".csv", known, log)
    if kind in ROW_SUFFIXES and file.head:
        raise InputError("this is text, not what its suffix says. Rename or replace it", path)
    return file


def is_arrow(path: Path) -> bool:
    """Parquet too."""
    return next(chunks(path), b"").startswith(ARROW_MAGIC)


def _arrow_rows(path: Path, magic: bytes, log: Log) -> Iterator[Any]:
    import pyarrow
    from pyarrow import ipc, parquet

    log.note("Parquet" if magic.startswith(b"PAR1") else "Arrow")
    try:
        with pyarrow.OSFile(str(path)) as file:
            if magic.startswith(b"PAR1"):
                table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                groups = map(table.metadata.row_group, range(table.num_row_groups))
                check_expansion(sum(group.total_byte_size for group in groups), path)
                batches = table.iter_batches(batch_size=64)
            elif magic == b"ARROW1":
                table = ipc.open_file(file)
                batches = map(table.get_batch, range(table.num_record_batches))
            else:
                batches = ipc.open_stream(file)
            unpacked = 0
            for batch in batches:
                unpacked += batch.nbytes
                check_expansion(unpacked, path)
                yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError("this table is damaged or cut short. Copy it again", path) from error
