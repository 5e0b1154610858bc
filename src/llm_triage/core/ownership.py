"""Telling the files of a run from a user's files of the same names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from llm_triage.errors import InputError

LOCK, EXPORTS = ".llm-triage.lock", ".llm-triage-exports"
OUTPUT_FOLDERS = ("chosen", "figures", "tables")
SIGNATURES = {
    r"results(\.\d+)?\.json": rb'\{\s*"schema_version": ?\d+,\s*"base"',
    r"report\.html": rb"(?s).*<title>Unlearning audit: ",
    r"answer(\.\d+)?\.html": rb"(?s).*<title>Deletion request: ",
    r"secrets(\.\d+)?\.csv": rb'"?kind"?,"?secret"?,',
    r"answers(\.\d+)?\.csv": rb'"?request"?,"?answer"?,',
    r"files(\.\d+)?\.csv": rb'"?role"?,"?file"?,',
    r"(documents|facts)(\.\d+)?\.csv": rb'"?checkpoint"?,"?(corpus|id)"?,',
    f"{LOCK}|{EXPORTS}": b"",
}
"""By name, how each of our files begins."""


def is_ours(path: Path) -> bool:
    for name, start in SIGNATURES.items():
        if re.fullmatch(name, path.name) and path.is_file():
            with path.open("rb") as file:
                return bool(re.match(start, file.read(2048).removeprefix(b"\xef\xbb\xbf").lstrip()))
    return False


def refuse_foreign(paths: Iterable[Path]) -> None:
    """Before any of these files is written. An empty one has nothing to lose."""
    if foreign := [p for p in paths if p.exists() and p.stat().st_size and not is_ours(p)]:
        raise not_ours(*foreign)


def not_ours(*paths: Path) -> InputError:
    message = "llm-triage did not write this, and will not write over it"
    return InputError(f"{message}. Move it, or give --out another folder", *paths)
