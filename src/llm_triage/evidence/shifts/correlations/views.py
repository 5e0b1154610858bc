"""Shifts against behaviour and recovery, across the checkpoints of each model."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.core.records import Record
from llm_triage.evidence.shifts.correlations.assess import FEWEST_FOR_INTERVAL, correlations
from llm_triage.render.blocks import Block, Cell, Content, Section, Table
from llm_triage.render.summary import bounded
from llm_triage.render.view import Group, View
from llm_triage.results.audit import Results

QUANTITIES = {
    "forget_shift": "forget shift",
    "adjacency_gap": "adjacency gap",
    "generic_over_forget": "generic / forget shift",
    "forget_drop": "forget drop",
    "behaviour_gap": "B-Gap",
    "recovery": "recovery",
}
CAPTION = (
    f"Brackets hold 95% BCa bootstrap intervals, given from {FEWEST_FOR_INTERVAL} checkpoints on. "
    "p is two-sided, by permutation. Both treat the checkpoints as independent, which the steps "
    "of one training run are not. Questions on which the base is at chance are left out."
)


def sections(view: View) -> list[Section]:
    return view.section("Across checkpoints", _blocks)


def _blocks(group: Group) -> list[Block]:
    """Computed again, since a group can join several runs."""
    rows: list[list[Content]] = []
    for found in correlations([entry.checkpoint for entry in group.entries]):
        rows.append([QUANTITIES[found.x], QUANTITIES[found.y], found.among, found.checkpoints])
        for one in (found.spearman, found.pearson):
            rows[-1] += [bounded(one.value, one.interval, 2), Cell.of(one.p, 4)]
    columns: list[str | tuple[str, str]] = ["Structure", "Behaviour", "Among", "Checkpoints"]
    columns += [(kind, part) for kind in ("Spearman", "Pearson") for part in ("Value", "p")]
    return [Table(f"correlations{group.suffix}", CAPTION, columns, rows)] if rows else []


def terminal(view: View) -> Iterator[Block]:
    for found in (found for run in view.runs for found in run.correlations):
        among = "" if found.among == "all" else f", {found.among}"
        rho = bounded(found.spearman.value, found.spearman.interval, 2).text
        yield (
            f"Spearman of {QUANTITIES[found.x]} with {QUANTITIES[found.y]}: {rho}, "
            f"p = {found.spearman.p:.4f} ({found.checkpoints} checkpoints{among})."
        )


def run_numbers(run: Results) -> Iterator[tuple[str, object, Record]]:
    for found in run.correlations:
        yield "correlations", f"{found.x} with {found.y}, {found.among}", found
