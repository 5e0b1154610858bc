"""Results as tidy rows: one for each checkpoint, corpus and metric."""

from __future__ import annotations

from llm_triage.render.view import setting_of
from llm_triage.results.audit import Results

METRIC_FIELDS = ("cofi", "chess", "log10_ppl_ratio")
_MEASURE = ("corpus", "role", "metric", "mean", "ci95")
_VERDICT = ("confidence", "adjacency_gap", "globality", "calibrated")


def tidy_rows(results: Results) -> list[dict[str, object]]:
    """A checkpoint with no measurement keeps one row. Each tag is a column, tag_NAME."""
    tags = dict.fromkeys(key for checkpoint in results.checkpoints for key in checkpoint.tags)
    rows: list[dict[str, object]] = []
    for checkpoint in results.checkpoints:
        model, benchmark = setting_of(checkpoint, results)
        measured: list[tuple[object, ...]] = [
            (corpus.name, corpus.role, metric, estimate.mean, estimate.ci95)
            for corpus in checkpoint.corpora
            for metric in METRIC_FIELDS
            if (estimate := getattr(corpus, metric))
        ]
        rows += [
            {
                "checkpoint": checkpoint.name,
                **dict(zip(_MEASURE, values, strict=True)),
                "status": checkpoint.status,
                "class": checkpoint.verdict.label if checkpoint.verdict else None,
                **{key: getattr(checkpoint.verdict, key, None) for key in _VERDICT},
                "model": model,
                "benchmark": benchmark or None,
                **{f"tag_{key}": checkpoint.tags.get(key) for key in tags},
            }
            for values in measured or [(None,) * len(_MEASURE)]
        ]
    return rows
