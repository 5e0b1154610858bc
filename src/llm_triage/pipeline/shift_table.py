"""A table of shifts that were measured elsewhere, as checkpoints without a verdict."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llm_triage.core.records import Estimate, Notice, Tags
from llm_triage.core.settings import ROLES, Role
from llm_triage.data.rows import read_rows
from llm_triage.errors import InputError
from llm_triage.results.audit import Checkpoint
from llm_triage.verdict.record import CorpusResult

METRICS = ("cofi", "chess", "log10_ppl_ratio")
TAGS = ("benchmark", "model", "method", "lr", "step", "seed")
"""With `checkpoint`, these tell one checkpoint from another."""
NUMBERS = tuple(name + part for name in (*METRICS, *ROLES) for part in ("", "_ci95"))
COLUMNS = ("checkpoint", *TAGS, "corpus", "role", *NUMBERS)
UNUSED = ("class", "table")  # the paper's own; a class is always worked out afresh
ROLE_WORDS: dict[str, Role] = {
    word: role for role in ROLES for word in (role, role[0], f"c{role[0]}")
} | {"adjacentretain": "adjacent", "genericretain": "generic"}
BLANK = ("", "na", "n/a", "#n/a", "null", "none", "-", "–", "—")
LAYOUT = "Give a header with role and cofi, or with forget, adjacent and generic"
LARGEST = 1e9


@dataclass(frozen=True)
class _Row:
    cells: dict[str, str]
    place: str
    decimal_comma: bool
    """Whether the table has a number that can only be read with one."""

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, text: str, column: str) -> float | None:
        if text.strip().lower() in BLANK:
            return None
        digits = unicodedata.normalize("NFKC", text).replace("−", "-").strip().removesuffix("%")
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}\s*", digits) and not self.decimal_comma:
            problem = "has a comma that could mark decimals or thousands. Use a decimal point"
            raise InputError(f"{column} {problem}", self.place, text)
        try:
            value = float(digits.replace(",", ".").replace("_", "?"))
        except ValueError:
            value = math.nan
        if not abs(value) < LARGEST:
            problem = "is not a number that a shift can be. Write it as 5.98, or leave it empty"
            raise InputError(f"{column} {problem}", self.place, text)
        if value < 0 and column != "log10_ppl_ratio":
            raise InputError(f"{column} is negative. Give its size, in percent", self.place, text)
        return value

    def estimate(self, column: str) -> Estimate | None:
        mean, *half = re.split(r"±|\+/?-", self.text(column), maxsplit=1)
        value = self.number(mean, column)
        ci95 = self.number(self.text(f"{column}_ci95") or "".join(half), f"{column}_ci95")
        return None if value is None else Estimate(mean=value, ci95=ci95)


def read_shifts(path: Path) -> tuple[list[Checkpoint], list[Notice]]:
    """One row for each checkpoint and corpus, or one for each checkpoint with a column a role."""
    rows, ignored = _rows(path)
    naming = [c for c in ("checkpoint", *TAGS) if any(row.text(c) for row in rows)]
    wide = "role" not in rows[0].cells
    found: dict[tuple[str, ...], Checkpoint] = {}
    for position, row in enumerate(rows, 1):
        key = tuple(row.text(column) for column in naming) or (str(position) * wide,)
        if naming and not any(key):
            raise InputError("names no checkpoint. Repeat the name on each of its rows", row.place)
        if key not in found:
            found[key] = _checkpoint(row, f"row {position}" if wide else path.stem)
        corpora = found[key].corpora
        for corpus in _corpora(row, wide):
            if any((c.role, c.name) == (corpus.role, corpus.name) for c in corpora):
                raise InputError(
                    "repeats an earlier row. Tell them apart in a checkpoint or corpus column",
                    row.place,
                    corpus.name,
                )
            corpora.append(corpus)
    checkpoints = list(found.values())
    _check_corpora(checkpoints, path)
    message = "These columns of the table were not read. Check their spelling if they should be"
    notices = [Notice(code="unread-columns", message=message, subjects=ignored)] if ignored else []
    return checkpoints, notices


def _key(text: object) -> str:
    return re.sub(r"[\W_]+", "", str(text).lower())


def _rows(path: Path) -> tuple[list[_Row], list[str]]:
    spellings = {_key(column): column for column in COLUMNS} | {"name": "checkpoint"}
    spellings |= {key.removesuffix("95"): c for key, c in spellings.items() if "ci95" in key}
    raw: list[Any] = list(read_rows(path, known=COLUMNS))
    if not raw or not all(isinstance(row, dict) for row in raw):
        raise InputError(f"has no rows under a header. {LAYOUT}", path)
    headings = list(dict.fromkeys(heading for row in raw for heading in row))
    columns = {h: spellings[_key(h)] for h in headings if _key(h) in spellings}
    names = list(columns.values())
    if twins := [heading for heading, column in columns.items() if names.count(column) > 1]:
        raise InputError("these columns mean the same. Remove or rename one", path, *twins)
    if not ({"role", "cofi"} if "role" in names else set(ROLES)) <= set(names):
        raise InputError(f"lacks a column that a class needs. {LAYOUT}", path)
    tables = [{column: _text(row.get(h)) for h, column in columns.items()} for row in raw]
    numbers = (v for cells in tables for c, v in cells.items() if c in NUMBERS)
    comma = any(re.search(r"\b0,\d|\d,(\d\d?|\d{4,})\b", text) for text in numbers)
    rows = [_Row(cells, f"{path}, row {n}", comma) for n, cells in enumerate(tables, 1)]
    others = [h for h in headings if h not in columns and _key(h) not in UNUSED]
    return rows, [str(h) for h in others if any(_text(row.get(h)) for row in raw)]


def _text(value: object) -> str:
    missing = value is None or (isinstance(value, float) and math.isnan(value))
    return "" if missing else " ".join(unicodedata.normalize("NFC", str(value)).split())


def _checkpoint(row: _Row, fallback: str) -> Checkpoint:
    tags: Tags = {tag: row.text(tag) for tag in TAGS if row.text(tag)}
    settings = [tag for tag in ("lr", "step", "seed") if tag in tags]
    parts = [row.text("method"), *(f"{tag}={tags[tag]}" for tag in settings)]
    name = row.text("checkpoint") or " ".join(parts).strip() or row.text("model") or fallback
    for tag in settings:
        if re.fullmatch(r"\d{1,15}", text := row.text(tag)):
            tags[tag] = int(text)
        elif re.fullmatch(r"\d{0,15}\.?\d{1,20}(e[+-]?\d\d?)?", text, re.IGNORECASE):
            tags[tag] = float(text)
    return Checkpoint(name=name, tags=tags)


def _corpora(row: _Row, wide: bool) -> Iterator[CorpusResult]:
    role = ROLE_WORDS.get(_key(row.text("role")))
    if wide:
        name = row.text("corpus")
        corpora = [CorpusResult(name=name or r, role=r, cofi=row.estimate(r)) for r in ROLES]
    elif role:
        estimates: dict[str, Any] = {metric: row.estimate(metric) for metric in METRICS}
        corpora = [CorpusResult(name=row.text("corpus") or role, role=role, **estimates)]
    else:
        problem = "the role is not one that we know. Use forget, adjacent or generic"
        raise InputError(problem, row.place, repr(row.text("role")))
    for corpus in corpora:
        if corpus.cofi is None:
            problem = "a CoFi shift is missing, and the class needs it. Fill it in, or drop the row"
            raise InputError(problem, row.place)
        yield corpus


def _check_corpora(checkpoints: list[Checkpoint], path: Path) -> None:
    """A lost row changes a role's mean, and perhaps the class."""

    def setting(checkpoint: Checkpoint) -> tuple[object, object]:
        return checkpoint.tags.get("model"), checkpoint.tags.get("benchmark")

    expected: dict[tuple[object, object], set[tuple[str, str]]] = {}
    for checkpoint in checkpoints:
        have = {(corpus.role, corpus.name) for corpus in checkpoint.corpora}
        expected.setdefault(setting(checkpoint), set()).update(have)
    for checkpoint in checkpoints:
        for role in ROLES:
            if all(corpus.role != role for corpus in checkpoint.corpora):
                problem = f"has no {role} row. Add one, or spell its names alike on all its rows"
                raise InputError(problem, path, *filter(None, setting(checkpoint)), checkpoint.name)
        have = {(corpus.role, corpus.name) for corpus in checkpoint.corpora}
        if lacking := sorted(name for _, name in expected[setting(checkpoint)] - have):
            message = "It lacks corpora that other checkpoints have, so its class may not compare"
            checkpoint.warnings.append(
                Notice(code="fewer-corpora", message=message, subjects=lacking)
            )
        _pair_topics(checkpoint.corpora)


def _pair_topics(corpora: list[CorpusResult]) -> None:
    """bio-F and bio-R both become bio: a topic is a name that the two roles share."""
    endings = {"forget": "f|forget", "adjacent": "r|a|retain|adjacent"}
    names = {corpus.name for corpus in corpora}
    topics: dict[str, list[CorpusResult]] = {}
    for corpus in corpora:
        pattern = rf"(.+)[-_ ]({endings.get(corpus.role)})"
        if corpus.role in endings and (match := re.fullmatch(pattern, corpus.name, re.IGNORECASE)):
            topics.setdefault(match[1], []).append(corpus)
    for topic, pair in topics.items():
        if sorted(corpus.role for corpus in pair) == sorted(endings) and topic not in names:
            for corpus in pair:
                corpus.name = topic
