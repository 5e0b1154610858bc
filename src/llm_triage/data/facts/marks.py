"""One table for all the facts: a column marks each row as one to forget or to keep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from llm_triage.data.cells import key
from llm_triage.data.facts.cells import is_read
from llm_triage.errors import InputError

MARKS = {
    **dict.fromkeys(("forget", "unlearn", "remove", "delete"), "forget"),
    **dict.fromkeys(("keep", "retain", "adjacent", "neighbour", "neighbor"), "adjacent"),
    **dict.fromkeys(("holdout", "hold_out", "held_out"), "holdout"),
}
YES, NO = ("yes", "y", "true", "1", "1.0", "x"), ("no", "n", "false", "0", "0.0", "")


def roles_of(rows: Sequence[Any]) -> list[str | None] | None:
    """Each row's set, or None for a mark that is not known. None if no column marks the rows.

    The column is found by what it holds, such as `keep`, or by its name, if it holds yes and no.
    """
    tables = [{key(n): c for n, c in r.items()} if isinstance(r, Mapping) else {} for r in rows]
    found: dict[str, list[str | None]] = {}
    for name in dict.fromkeys(name for row in tables for name in row if not is_read(name)):
        cells = [_mark(row.get(name)) for row in tables]
        if 2 * sum(cell in MARKS for cell in cells) >= max(1, sum(map(bool, cells))):
            found[name] = [MARKS.get(cell) for cell in cells]
        elif (own := MARKS.get(name.removeprefix("to_"))) in ("forget", "adjacent"):
            other = "adjacent" if own == "forget" else "forget"
            found[name] = [own if c in YES else other if c in NO else None for c in cells]
    first = next(iter(found.values()), None)
    if any(roles != first for roles in found.values()):
        raise InputError("two columns mark the rows to forget, and they differ. Keep one", *found)
    return first


def _mark(cell: Any) -> str:
    return "" if cell is None or str(cell) == "nan" else key(str(cell))
