"""Results as tidy rows: one for each number of each checkpoint."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from llm_triage.core.records import Estimate, Record
from llm_triage.core.settings import ROLES
from llm_triage.evidence.kind import Kind
from llm_triage.evidence.registry import KINDS
from llm_triage.render.view import setting_of
from llm_triage.results.audit import Checkpoint, Results

METRIC_FIELDS = ("cofi", "chess", "log10_ppl_ratio")
_MEASURE = ("corpus", "role", "metric", "mean", "ci95")
_VERDICT = ("confidence", "adjacency_gap", "globality", "calibrated")
FURTHER = [kind for kind in KINDS.values() if kind.name != "shifts"]
"""The shifts have columns and short names of their own."""

Number = dict[str, object]


def tidy_rows(results: Results) -> list[dict[str, object]]:
    """A checkpoint with no measurement keeps one row. Each tag is a column, tag_NAME.

    Further evidence has its path in `results.json` as the metric, and in `item` the block or
    budget, if there is one. What concerns the whole run has no checkpoint.
    """
    tags = dict.fromkeys(key for checkpoint in results.checkpoints for key in checkpoint.tags)
    rows: list[dict[str, object]] = []
    for checkpoint in [*results.checkpoints, None]:
        numbers = list(_of_checkpoint(checkpoint) if checkpoint else _of_run(results))
        verdict = checkpoint and checkpoint.verdict
        model, benchmark = setting_of(checkpoint or Checkpoint(name=""), results)
        rows += [
            {
                "checkpoint": checkpoint and checkpoint.name,
                **{key: number.get(key) for key in _MEASURE},
                "status": checkpoint and checkpoint.status,
                "class": verdict and verdict.label,
                **{key: getattr(verdict, key, None) for key in _VERDICT},
                "model": model,
                "benchmark": benchmark or None,
                **{f"tag_{key}": checkpoint and checkpoint.tags.get(key) for key in tags},
                **{key: number.get(key) for key in ("kind", "item")},
            }
            for number in (numbers or [{}] if checkpoint else numbers)
        ]
    return rows


def _of_checkpoint(checkpoint: Checkpoint) -> Iterator[Number]:
    for corpus in checkpoint.corpora:
        place: Number = {"kind": "shifts", "corpus": corpus.name, "role": corpus.role}
        for metric in METRIC_FIELDS:
            yield from _numbers(getattr(corpus, metric), metric, place)
    for kind in FURTHER:
        yield from _of_kind(checkpoint, kind, kind.fields, "numbers")


def _of_run(results: Results) -> Iterator[Number]:
    for kind in FURTHER:
        yield from _of_kind(results, kind, kind.run_fields, "run_numbers")


def _of_kind(owner: BaseModel, kind: Kind, fields: Sequence[str], view: str) -> Iterator[Number]:
    found = {field: getattr(owner, field) for field in fields}
    for field, value in found.items():
        yield from _numbers(value, field, {"kind": kind.name})
    if any(found.values()) and (listed := kind.part("views", view)):
        for metric, item, value in listed(owner):
            if metric.partition(".")[0] in fields:  # the kinds of one folder share their views
                yield from _numbers(value, metric, {"kind": kind.name, "item": item})


def _numbers(value: Any, path: str, place: Number) -> Iterator[Number]:
    """Of lists, it follows those of corpora, and a corpus's own lists of numbers."""
    if isinstance(value, Estimate):
        yield place | {"metric": path, "mean": value.mean, "ci95": value.ci95}
    elif isinstance(value, int | float):
        yield place | {"metric": path, "mean": float(value)}
    elif isinstance(value, Record | dict):
        inside = dict(value)
        if is_corpus := "role" in inside and "name" in inside:
            place = place | {"corpus": inside["name"], "role": inside["role"]}
        for key, inner in inside.items():
            here = place | {"role": key} if key in ROLES else place
            items = enumerate(inner) if is_corpus and isinstance(inner, list) else ()
            for item, one in items:
                yield from _numbers(one, f"{path}.{key}", here | {"item": item})
            yield from _numbers(inner, f"{path}.{key}", here)
    elif isinstance(value, list):
        for record in (one for one in value if hasattr(one, "role") and hasattr(one, "name")):
            yield from _numbers(record, path, place)
