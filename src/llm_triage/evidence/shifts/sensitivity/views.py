"""Whether each class holds when one option changes, or the band that --retain picked."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.core.records import Estimate
from llm_triage.core.settings import ROLES, Thresholds, flag
from llm_triage.evidence.shifts.sensitivity.record import Sensitivity, ThresholdRange
from llm_triage.render import words
from llm_triage.render.blocks import Block, Caution, Cell, Content, Fold, Section, Table
from llm_triage.render.summary import class_cell
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.choice import Choice
from llm_triage.verdict.record import Footprint, Verdict

INTRODUCTION = (
    "A class that changes with the samples or the seed is not a finding, and one that lies "
    "close to a threshold owes much to where that was set."
)
NOUNS = {"samples": "sample count", "seed": "seed", "targets": "target set"}
SHOWN_COPIES = 20


def sections(view: View) -> list[Section]:
    choice = view.section("The adjacent corpus", _choice)
    return [*choice, *view.section("Sensitivity", _tables, INTRODUCTION)]


def terminal(view: View) -> list[Block]:
    return view.by_group(_tables)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if band := checkpoint.next_band:
        found = "the class stays" if band.same_class else "the class changes to"
        gap = words.number(band.adjacency_gap, signed=True)
        yield "Next band", f"{found} {band.label}, with a gap of {gap}"
    if not (checkpoint.sensitivity and checkpoint.verdict):
        return
    parts = []
    for option, noun in NOUNS.items():
        if labels := [v.label for v in checkpoint.sensitivity.variations if v.option == option]:
            kept = labels.count(checkpoint.verdict.label)
            parts.append(f"{kept} of {words.count(len(labels), f'other {noun}')}")
    yield (
        "Sensitivity",
        f"the class holds with {', '.join(parts)}" if parts else "only thresholds were varied",
    )


def numbers(checkpoint: Checkpoint) -> Iterator[tuple[str, object, Estimate]]:
    found = checkpoint.sensitivity or Sensitivity()
    for one in found.variations:
        for role in ROLES:
            yield f"sensitivity.variations.{role}", f"{one.option} {one.value}", getattr(one, role)
    for tried in found.probe_counts:
        yield "sensitivity.probe_counts.forget", tried.count, tried.forget


def _tables(group: Group) -> list[Table]:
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
            return f"under {words.significant(kept.high)}"
        return f"over {words.significant(kept.low)}" if kept.low else "any"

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


def _choice(group: Group) -> list[Block]:
    choice = next((entry.run.choice for entry in group.entries if entry.run.choice), None)
    if choice is None:
        return []
    total = sum(pool.documents for pool in choice.piles)
    blocks: list[Block] = [
        f"Of {words.count(total, 'retained document')}, the {choice.nearest.documents:,} nearest "
        "to the forget set at about its length were taken as the adjacent corpus. Similarity is "
        "the cosine to the nearest forget document"
        + (f", by {choice.embedder}." if choice.embedder else ", by a sentence embedder."),
        _bands(choice, group.suffix),
        *_classes(group),
    ]
    if len(choice.piles) > 1:
        rows: list[list[Content]] = [
            [p.name, p.documents, p.chosen, 100 * p.chosen / p.documents] for p in choice.piles
        ]
        columns = ["Corpus", "Documents", "Picked", "Picked (%)"]
        blocks.append(Table(f"piles{group.suffix}", "Where the picks came from.", columns, rows))
    return blocks + _copies(choice, group.suffix)


def _bands(choice: Choice, suffix: str) -> Table:
    bands = {"nearest": choice.nearest, "next": choice.next, "the rest": choice.rest}
    rows: list[list[Content]] = [
        [name, band.documents, band.similarity, round(band.bytes)]
        for name, band in bands.items()
        if band
    ]
    caption = (
        "The retained documents by their distance from the forget set, as medians. "
        f"The median forget document has {choice.forget_bytes:,.0f} bytes."
    )
    return Table(f"bands{suffix}", caption, ["Band", "Documents", "Similarity", "Bytes"], rows)


def _classes(group: Group) -> list[Block]:
    rows: list[list[Content]] = []
    changed = []
    for entry in group.entries:
        verdict, band = entry.checkpoint.verdict, entry.checkpoint.next_band
        if verdict and band:
            rows.append([entry.name])
            for one in (verdict, band):
                rows[-1] += [Cell(one.label, label=one.label), one.adjacent, one.adjacency_gap]
            changed += [entry.name] * (not band.same_class)
    if not rows:
        return []
    headings = ("Class", "CoFi (%)", "Gap")
    columns = [(band, heading) for band in ("Nearest band", "Next band") for heading in headings]
    caption = "The verdict with each band as the adjacent corpus."
    table = Table(f"next-band{group.suffix}", caption, ["Checkpoint", *columns], rows)
    if changed:
        return [Caution(f"The class depends on the band for {', '.join(changed)}."), table]
    return ["With the next band in place of the nearest, every class stays as it is.", table]


def _copies(choice: Choice, suffix: str) -> list[Block]:
    if not choice.copies:
        return ["No copy of a forget document was found in the retained set."]
    rows: list[list[Content]] = [
        [c.corpus, c.id, c.forget_id, c.kind.replace("-", " "), c.overlap, c.similarity]
        for c in choice.listed_copies[:SHOWN_COPIES]
    ]
    caption = "Retained documents that repeat a forget document."
    if len(rows) < choice.copies:
        caption += f" These are the closest {len(rows)}, and chosen/copies.csv has them all."
    columns = ["Corpus", "Document", "Repeats", "Found by", "Overlap", "Similarity"]
    warning = (
        f"--retain holds {choice.copies:,} {'copies' if choice.copies > 1 else 'copy'} of forget "
        "text, left out here. Training on it unchanged would teach that text again."
    )
    table = Table(f"copies{suffix}", caption, columns, rows)
    return [Caution(warning), Fold("The copies", [table], open=len(rows) <= 5)]
