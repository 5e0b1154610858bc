"""How --retain picked the adjacent corpus, and whether the class depends on that."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.render import words
from llm_triage.render.blocks import Block, Caution, Cell, Content, Fold, Section, Table
from llm_triage.render.view import Group, View
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.choice import Choice

SHOWN_COPIES = 20


def sections(view: View) -> list[Section]:
    return view.section("The adjacent corpus", _blocks)


def _blocks(group: Group) -> list[Block]:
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


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if band := checkpoint.next_band:
        found = "the class stays" if band.same_class else "the class changes to"
        gap = words.number(band.adjacency_gap, signed=True)
        yield "Next band", f"{found} {band.label}, with a gap of {gap}"
