"""Controls, sensitivity and validation in words and tables, for the page and the terminal."""

from __future__ import annotations

import math

from llm_triage.core.settings import ROLES, Thresholds, flag
from llm_triage.render import words
from llm_triage.render.blocks import Cell, Content, Table
from llm_triage.render.summary import class_cell
from llm_triage.render.view import Entry, Group
from llm_triage.results.audit import Checkpoint, Results, Verdict
from llm_triage.results.validity import Footprint, Ratios, ThresholdRange, Validation

SCOPE = "No check can show that the adjacent text needs none of what is to be forgotten."


def figures(value: float) -> str:
    """Three significant figures, as ratios and floors span many powers of ten."""
    if value <= 0 or value >= 100:
        return words.number(value, 0)
    if value < 1e-4:
        return words.power(math.log10(value))
    return words.number(value, 2 - math.floor(math.log10(value)))


def cell(value: float | None) -> Cell:
    return Cell.of(None) if value is None else Cell(figures(value), value)


def facts(checkpoint: Checkpoint, run: Results) -> list[tuple[str, str]]:
    """Lines that go beside the verdict."""

    def times(ratios: Ratios, whose: str) -> str:
        shown = [cell(getattr(ratios, f"{role}_ratio")).text for role in ROLES]
        return f"forget shift {shown[0]} times {whose} (adjacent {shown[1]}, generic {shown[2]})"

    lines, controls = [], checkpoint.controls
    if controls and controls.random:
        text = times(controls.random, "that of random updates of its size")
        lines.append(
            ("Random control", text + ", which chance could give" * controls.random.like_random)
        )
    if controls and controls.floor and run.floor:
        lines.append(("Floor", f"rounding alone shifts the base by {figures(run.floor.largest)}%"))
    if controls and controls.reference and run.reference and (theirs := run.reference.verdict):
        text = times(controls.reference, "that of true removal")
        lines.append(("Reference", f"{text}, which reads as {theirs.label}"))
    if checkpoint.sensitivity and checkpoint.sensitivity.variations:
        lines.append(("Sensitivity", stability(checkpoint)))
    return lines


def stability(checkpoint: Checkpoint) -> str:
    """Empty if there is nothing to say."""
    if not (checkpoint.sensitivity and checkpoint.verdict):
        return ""
    parts = []
    kinds = {"samples": "sample count", "seed": "seed", "targets": "target set"}
    for option, noun in kinds.items():
        if labels := [v.label for v in checkpoint.sensitivity.variations if v.option == option]:
            kept = labels.count(checkpoint.verdict.label)
            parts.append(f"{kept} of {words.count(len(labels), f'other {noun}')}")
    return f"the class holds with {', '.join(parts)}" if parts else "only thresholds were varied"


def sensitivity_tables(group: Group) -> list[Table]:
    entries = [entry for entry in group.entries if entry.checkpoint.sensitivity]
    tables = (build(entries, group.suffix) for build in (_variations, _thresholds, _probe_counts))
    return [table for table in tables if table.rows]


def _variations(entries: list[Entry], suffix: str) -> Table:
    def shifts(found: Footprint | Verdict) -> list[Content]:
        gap = found.forget.mean - found.adjacent.mean
        return [
            *(getattr(found, role) for role in ROLES),
            Cell(words.number(gap, signed=True), gap),
        ]

    rows: list[list[Content]] = []
    for entry in entries:
        verdict, found = entry.checkpoint.verdict, entry.checkpoint.sensitivity
        if verdict and found and found.variations:
            rows.append([entry.name, "as audited", class_cell(entry.checkpoint), *shifts(verdict)])
            rows += [
                [entry.name, f"{v.option} {v.value}", Cell(v.label, label=v.label), *shifts(v)]
                for v in found.variations
            ]
    caption = (
        "The class with one option changed at a time. Samples and seeds should not change it. "
        "Another target set is another measurement, whose shifts have their own scale."
    )
    columns = [("CoFi (%)", name) for name in (*ROLES, "gap")]
    return Table(
        f"sensitivity{suffix}", caption, ["Checkpoint", "Setting", "Class", *columns], rows
    )


def _thresholds(entries: list[Entry], suffix: str) -> Table:
    def span(kept: ThresholdRange) -> str:
        if kept.high is not None:
            return f"under {figures(kept.high)}"
        return f"over {figures(kept.low)}" if kept.low else "any"

    rows: list[list[Content]] = []
    values: dict[str, float] = {}
    for entry in entries:
        if (found := entry.checkpoint.sensitivity) and found.thresholds:
            values = {name: found.thresholds[name].value for name in Thresholds.model_fields}
            spans = [span(found.thresholds[name]) for name in values]
            rows.append([entry.name, class_cell(entry.checkpoint), *spans])
    caption = "The values of each threshold that keep the class, while the other two stay."
    columns = [
        ("Threshold", f"{flag(name)[2:].removesuffix('-threshold')} (now {value:g})")
        for name, value in values.items()
    ]
    return Table(f"threshold-ranges{suffix}", caption, ["Checkpoint", "Class", *columns], rows)


def _probe_counts(entries: list[Entry], suffix: str) -> Table:
    tried = {
        entry.name: {one.count: one.forget for one in found.probe_counts}
        for entry in entries
        if (found := entry.checkpoint.sensitivity) and found.probe_counts
    }
    counts = sorted({count for shifts in tried.values() for count in shifts})
    rows: list[list[Content]] = [[name, *map(by.get, counts)] for name, by in tried.items()]
    columns = [("CHess (%)", words.count(count, "probe")) for count in counts]
    caption = "CHess on the forget text by the number of probes. It does not decide the class."
    return Table(f"probe-counts{suffix}", caption, ["Checkpoint", *columns], rows)


def conclusion(validation: Validation) -> str:
    checks = [check for adjacent in validation.adjacent for check in adjacent.checks]
    failed, doubted = (
        ", ".join(dict.fromkeys(check.code for check in checks if check.outcome == outcome))
        for outcome in ("fail", "caution")
    )
    if failed:
        return f"The partition fails ({failed}). Mend that before reading an adjacency gap."
    return f"The partition passes{f', with doubts ({doubted})' * bool(doubted)}."


def corpus_table(validation: Validation, suffix: str = "") -> Table:
    def perplexity(nll: float) -> Cell:
        return Cell(words.power(nll / math.log(10)), math.exp(min(nll, 700)))

    rows: list[list[Content]] = [
        [
            c.name,
            c.role,
            c.samples,
            Cell.of(c.mean_tokens, 0),
            c.repeats,
            *map(perplexity, (c.nll, c.nll_shuffled)),
        ]
        for c in validation.corpora
    ]
    columns = ["Corpus", "Role", "Samples", "Mean tokens", "Repeats"]
    perplexities = [("Perplexity", "as written"), ("Perplexity", "shuffled")]
    caption = (
        "What was drawn, the documents that repeat another of their corpus, and the base model's "
        "perplexity. Shuffling each sample's tokens shows what chance looks like."
    )
    return Table(f"validation-corpora{suffix}", caption, [*columns, *perplexities], rows)
