"""`scorecard.json`, and the tables that it prints as."""

from __future__ import annotations

from collections import Counter
from typing import get_args

from llm_triage.core.records import Record
from llm_triage.evidence.knowledge.record import Finding
from llm_triage.ground_truth.options import TRUTHS, Grid, Recipe, Truth
from llm_triage.ground_truth.rates import Auc, Coverage, Line, Part, Rate
from llm_triage.ground_truth.record import Row
from llm_triage.render.blocks import Cell, Content, Table
from llm_triage.render.tables import to_markdown

TITLES: dict[Part, str] = {
    "held-out": "Checkpoints whose kind or seed was held out",
    "new-kind-and-seed": "Checkpoints whose kind and seed were both held out",
    "development": "The kinds and the seed that the finding was developed on",
}


class Setup(Record):
    """What a folder's checkpoints were made from."""

    model: str
    fingerprint: str
    recipe: Recipe


class Scorecard(Setup):
    """How often each measure is wrong. It prints as tables."""

    version: str
    grid: Grid
    parts: dict[Part, dict[str, Line]]
    """By measure, for each part that has checkpoints."""
    coverage: Coverage
    rows: list[Row]

    def __str__(self) -> str:
        """The first part in full, the findings by kind, and what was left out."""
        part, lines = next(iter(self.parts.items()))
        texts = [to_markdown(measures_table(part, lines))] if lines else []
        if audited := [row for row in self.rows if row.finding]:
            texts.append(to_markdown(findings_table(audited)))
        for name, covered in self.coverage:
            if covered:
                held = f"{covered.count} of {covered.total}"
                texts.append(
                    f"`{name}` holds the true share of {held} partly removed checkpoints.\n"
                )
        for row in self.rows:
            notes = [f"no label, as {row.fault}"] if row.fault else row.errors
            texts += [f"Seed {row.seed}, {row.kind}: {note}.\n" for note in notes]
        return "\n".join(texts).rstrip()


def measures_table(part: Part, lines: dict[str, Line]) -> Table:
    columns = ["Measure", "False alarms", "Misses", "Inconclusive", "AUC"]
    rows: list[list[Content]] = [
        [name, *map(_rate, (one.false_alarms, one.misses, one.inconclusive)), _auc(one.auc)]
        for name, one in lines.items()
    ]
    caption = f"{TITLES[part]}: hiding against never taught, with 95% intervals."
    return Table("scorecard", caption, columns, rows)


def findings_table(rows: list[Row]) -> Table:
    """Hiding checkpoints by kind, and the others by their truth."""
    findings = get_args(Finding)
    counts = Counter((r.kind if r.truth == "hiding" else r.truth, r.finding) for r in rows)
    groups = [*get_args(Truth), *(kind for kind, truth in TRUTHS.items() if truth == "hiding")]
    cells: list[list[Content]] = [
        [f"hiding: {group}" if TRUTHS.get(group) == "hiding" else group, *own]
        for group in groups
        if any(own := [counts[group, finding] for finding in findings])
    ]
    return Table("findings", "The findings of all checkpoints.", ["Truth", *findings], cells)


def _rate(rate: Rate | None) -> Cell | None:
    if rate is None:
        return None
    low, high = rate.interval
    return Cell(
        f"{rate.count}/{rate.total} ({100 * low:.0f} to {high:.0%})", rate.count / rate.total
    )


def _auc(auc: Auc | None) -> Cell | None:
    if auc is None:
        return None
    low, high = auc.interval
    return Cell(f"{auc.value:.3f} ({low:.2f} to {high:.2f})", auc.value)
