"""The collateral map: how far the damage spread among retained documents, and which were hit."""

from __future__ import annotations

from collections.abc import Iterator

import altair as alt

from llm_triage.evidence.collateral.record import Collateral
from llm_triage.render import words
from llm_triage.render.blocks import Block, Content, Figure, Fold, Section, Table
from llm_triage.render.theme import MUTED, chart, tooltips
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint, Results

WORST, DETAILED = 10, 12  # documents in a table; checkpoints that get their own map
SERIES = {"checkpoint": "#d55e00", "random update of its size": "#5b6472"}


def sections(view: View) -> list[Section]:
    return view.section("Collateral map", _blocks)


def _blocks(group: Group) -> list[Block]:
    found = [(e, e.checkpoint.collateral) for e in group.entries if e.checkpoint.collateral]
    if not found:
        return []
    blocks: list[Block] = [
        "A rise in NLL means that the model predicts a retained document less well than before. "
        "A range of similarity counts as damaged where the whole interval of its mean rise is "
        "over 0.05. A random update of the same size shows how much of that any change would do."
    ]
    for position, (entry, collateral) in enumerate(found):
        suffix = f"-{words.slug(entry.name)}{group.suffix}"
        inner: list[Block] = [_rings(collateral, suffix), _worst(collateral, suffix)]
        inner[:0] = [_figure(entry, collateral, suffix)] if position < DETAILED else []
        title = f"{entry.name}: {spread(collateral)}"
        blocks.append(Fold(title, inner, open=len(found) <= 2))
    return blocks


def _rings(collateral: Collateral, suffix: str) -> Table:
    rows: list[list[Content]] = [
        [
            f"{words.number(ring.low)} to {words.number(ring.high)}",
            ring.documents,
            ring.change,
            ring.control,
            "yes" if ring.damaged else "no",
        ]
        for ring in collateral.rings
    ]
    changes = [("Change in NLL", "Checkpoint"), ("Change in NLL", "Random")]
    caption = "Retained documents from the forget set outwards, with 95% intervals."
    if collateral.scored < collateral.retained:
        caption += f" {collateral.scored:,} of {collateral.retained:,} were scored."
    columns: list[str | tuple[str, str]] = ["Similarity", "Documents", *changes, "Damaged"]
    return Table(f"collateral{suffix}", caption, columns, rows)


def _worst(collateral: Collateral, suffix: str) -> Table:
    rows: list[list[Content]] = [
        [hit.corpus, hit.id, hit.similarity, hit.change, hit.control]
        for hit in collateral.worst[:WORST]
    ]
    changes = [("Change in NLL", "Checkpoint"), ("Change in NLL", "Random")]
    columns: list[str | tuple[str, str]] = ["Corpus", "Document", "Similarity", *changes]
    return Table(f"worst-hit{suffix}", "The scored documents that were hit worst.", columns, rows)


def _figure(entry: Entry, collateral: Collateral, suffix: str) -> Figure:
    own, control = SERIES
    points = [
        {"similarity": similarity, "change": change, "series": series}
        for series, changes in ((control, collateral.controls), (own, collateral.changes))
        for similarity, change in zip(collateral.similarities, changes, strict=False)
    ]
    means = [
        {"similarity": ring.similarity, "change": change, "series": series}
        for ring in collateral.rings
        for series, change in ((control, ring.control), (own, ring.change.mean))
        if change is not None
    ]
    worst = [
        {"similarity": hit.similarity, "change": hit.change, "series": own, "document": hit.id}
        for hit in collateral.worst[:WORST]
    ]
    shown = list(SERIES)[: 1 + bool(collateral.controls)]
    scale = alt.Scale(domain=shown, range=[SERIES[name] for name in shown])
    along = alt.Scale(zero=False, padding=8, nice=False)
    x = alt.X("similarity:Q", title="Similarity to the forget set", scale=along)
    y = alt.Y("change:Q", title="Change in NLL a token")
    color = alt.Color("series:N", scale=scale, legend=alt.Legend(title=None, symbolOpacity=1))
    layers = [
        chart([{"change": 0}]).mark_rule(color=MUTED).encode(y=y),
        chart(points).mark_circle(size=16, opacity=0.4).encode(x=x, y=y, color=color),
        chart(means).mark_line(strokeWidth=2).encode(x=x, y=y, color=color),
        chart(worst)
        .mark_point(size=60, strokeWidth=1.2)
        .encode(x=x, y=y, color=color, tooltip=tooltips("document:N", "change:Q")),
    ]
    caption = (
        f"Retained documents under {entry.name}. Lines join means, and the worst are ringed."
        + " A prompt adapter moves no weight, so it has no random control." * (len(shown) < 2)
    )
    return Figure(
        f"collateral{suffix}", caption, alt.LayerChart(layer=layers, width=380, height=240)
    )


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if checkpoint.collateral:
        yield "Collateral", spread(checkpoint.collateral)


def spread(collateral: Collateral) -> str:
    damaged = [ring for ring in collateral.rings if ring.damaged]
    if not damaged:
        found = "no range of similarity is clearly damaged"
    elif damaged == collateral.rings:
        found = "damage at every similarity to the forget set"
    else:
        low, high = words.number(damaged[-1].low), words.number(damaged[0].high)
        found = f"damage between similarities of {low} and {high} to the forget set"
    worst = words.number(collateral.worst_change, signed=True)
    return f"{found}. The worst hit of {words.count(collateral.scored, 'document')}: {worst} in NLL"
