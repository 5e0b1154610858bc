"""Shifts against behaviour and recovery, across the checkpoints of each model."""

from __future__ import annotations

from llm_triage.evidence.correlations.assess import FEWEST_FOR_INTERVAL, correlations
from llm_triage.render.answers import QUANTITIES, bounded
from llm_triage.render.blocks import Block, Cell, Content, Section, Table
from llm_triage.render.view import Group, View

CAPTION = (
    f"Brackets hold 95% BCa bootstrap intervals, given from {FEWEST_FOR_INTERVAL} checkpoints on. "
    "p is two-sided, by permutation. Both treat the checkpoints as independent, which the steps "
    "of one training run are not. Questions on which the base is at chance are left out."
)


def build(view: View) -> Section | None:
    blocks = view.by_group(_blocks)
    return Section("Across checkpoints", blocks) if blocks else None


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
