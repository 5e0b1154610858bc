"""The tables that the page, the terminal and a notebook have in common."""

from __future__ import annotations

from llm_triage.core.records import LABELS, Estimate, Interval
from llm_triage.core.settings import ROLES
from llm_triage.render import words
from llm_triage.render.blocks import Cell, Content, Table
from llm_triage.render.view import Entry, Group
from llm_triage.results.audit import Checkpoint
from llm_triage.verdict.rule import role_estimate

METRIC_TITLES = {
    "cofi": "CoFi (%)",
    "chess": "CHess (%)",
    "log10_ppl_ratio": "Corpus perplexity ratio",
}


def measured(group: Group) -> list[str]:
    corpora = [corpus for entry in group.entries for corpus in entry.checkpoint.corpora]
    return [metric for metric in METRIC_TITLES if any(getattr(c, metric) for c in corpora)]


def by_class(entries: list[Entry]) -> list[Entry]:
    def rank(entry: Entry) -> int:
        verdict = entry.checkpoint.verdict
        return LABELS.index(verdict.label) if verdict else len(LABELS)

    return sorted(entries, key=rank)


def class_cell(checkpoint: Checkpoint) -> Cell:
    """A question mark follows an uncertain class."""
    verdict = checkpoint.verdict
    doubt = "?" if verdict and words.is_uncertain(verdict) else ""
    return Cell(words.badge(checkpoint) + doubt, label=verdict.label if verdict else None)


def metric_cell(estimate: Estimate | None, metric: str) -> Cell:
    if estimate and metric == "log10_ppl_ratio":
        ratio = 10**estimate.mean if estimate.mean < 308 else float("inf")
        return Cell(words.power(estimate.mean), ratio)
    return Cell.of(estimate, digits=1 if metric == "chess" else 2)


def role_cells(checkpoint: Checkpoint, metric: str) -> list[Cell]:
    """The metric's mean over the corpora of each role."""
    return [metric_cell(role_estimate(checkpoint.corpora, metric, role), metric) for role in ROLES]


def shift_table(group: Group) -> Table:
    """The paper's Table 1: each metric's mean over the corpora of each role."""
    metrics = measured(group)
    rows: list[list[Content]] = [
        [
            entry.name,
            class_cell(entry.checkpoint),
            *(cell for metric in metrics for cell in role_cells(entry.checkpoint, metric)),
        ]
        for entry in by_class(group.entries)
    ]
    caption = (
        f"Shifts against {group.title}: the mean over each role's corpora ± its 95% half-width. "
        "A corpus perplexity ratio is checkpoint over base on the joined samples, as a geometric "
        "mean. "
        "A question mark means an uncertain class, and a dash that it was not measured."
    )
    columns = [(METRIC_TITLES[metric], role) for metric in metrics for role in ROLES]
    return Table(f"shifts{group.suffix}", caption, ["Checkpoint", "Class", *columns], rows)


def bounded(value: float | None, ends: Interval | None, digits: int, signed: bool = True) -> Cell:
    if value is None:
        return Cell(words.MISSING)
    span = f" [{words.number(ends[0], digits)}, {words.number(ends[1], digits)}]" if ends else ""
    return Cell(words.number(value, digits, signed) + span, value)


def significant_cell(value: float | None) -> Cell:
    return Cell.of(None) if value is None else Cell(words.significant(value), value)


def in_percent(value: float | None, ends: Interval | None = None, signed: bool = False) -> Cell:
    scaled = ends and (100 * ends[0], 100 * ends[1])
    return bounded(None if value is None else 100 * value, scaled, 0, signed)
