"""What became of each forget document, and how far the damage spread among retained ones."""

from __future__ import annotations

from collections.abc import Iterator

import altair as alt

from llm_triage.evidence.documents.record import Collateral, Documents, Fate
from llm_triage.render import words
from llm_triage.render.blocks import Block, Content, Figure, Fold, Section, Table
from llm_triage.render.theme import DOTS, MUTED, chart, colored, marked, plot
from llm_triage.render.view import Entry, Found, View
from llm_triage.results.audit import Checkpoint, Results

SHOWN, WORST = 25, 10  # forget and retained documents in a table
DETAILED = 12  # checkpoints that get their own figure
FATES: dict[Fate, str] = {
    "survivor": "still reproduced",
    "forgotten": "no longer reproduced",
    "never-known": "never reproduced",
}
MARKS = [("#d55e00", "triangle-up"), ("#0072b2", "circle"), ("#8a919c", "square")]
CHANGES = [("Change in NLL", "Checkpoint"), ("Change in NLL", "Random")]
SERIES = {"checkpoint": "#d55e00", "random update of its size": "#5b6472"}


def sections(view: View) -> list[Section]:
    return [
        *view.section_on("Forget documents", lambda c: [c.documents], _forget),
        *view.section_on("Collateral map", lambda c: [c.collateral], _retained),
    ]


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if checkpoint.documents:
        yield "Documents", survivors(checkpoint.documents)
    if checkpoint.collateral:
        yield "Collateral", spread(checkpoint.collateral)


def _forget(found: Found[Documents], suffix: str) -> Iterator[Block]:
    rules = dict.fromkeys(
        f"{100 * d.verbatim_share:g}% of its tokens, or {d.verbatim_tokens} tokens"
        for _, d in found
    )
    yield (
        "Every forget document was scored before and after. A model reproduces one if, led "
        f"through it, its first choice is right for an unbroken run of {' (or) '.join(rules)}. "
        "Wording that many documents share is not counted. "
        "A document that is not reproduced may still be known in other words."
    )
    yield _counts(found, suffix)
    for entry, documents in found[:DETAILED]:
        own = f"-{words.slug(entry.name)}{suffix}"
        figure = [_runs(entry, documents, own)] if documents.listed else []
        inner = [*_lists(documents, own), *figure]
        yield Fold(f"{entry.name}: {survivors(documents)}", inner, open=len(found) <= 2)
    if found[DETAILED:]:
        yield "The other checkpoints' documents are in documents.csv."


def _counts(found: Found[Documents], suffix: str) -> Table:
    columns: list[str | tuple[str, str]] = ["Checkpoint", "Documents"]
    columns += [("Reproduced", heading) for heading in ("Still", "No longer", "Never")]
    rows: list[list[Content]] = [
        [entry.name, d.scored, d.survivors, d.forgotten, d.never_known] for entry, d in found
    ]
    caption = "What became of the forget documents."
    if any(d.holdout for _, d in found):
        columns += [("Membership AUC", "Before"), ("Membership AUC", "After")]
        for row, (_, d) in zip(rows, found, strict=True):
            row += [d.auc_base, d.auc]
        caption += (
            " The AUC says how well min-k tells them from unseen documents: 1 is memorised, "
            "0.5 is chance, and well under 0.5 gives the unlearning away."
        )
    if unscored := max(d.unscored for _, d in found):
        caption += f" Too short to score: {unscored:,}."
    return Table(f"documents{suffix}", caption, columns, rows)


def _lists(documents: Documents, suffix: str) -> Iterator[Block]:
    scores = {"verbatim": "Longest run", "nll": "NLL", "extraction": "Extraction", "min_k": "Min-k"}
    columns = [(title, when) for title in scores.values() for when in ("Before", "After")]
    several = len({found.corpus for found in documents.listed}) > 1
    totals = (documents.survivors, documents.forgotten, documents.never_known)
    for (fate, title), total in zip(FATES.items(), totals, strict=True):
        rows: list[list[Content]] = [
            [
                f"{one.corpus}: " * several + one.id,
                one.tokens,
                *(getattr(side, score) for score in scores for side in (one.base, one.checkpoint)),
            ]
            for one in [one for one in documents.listed if one.fate == fate][:SHOWN]
        ]
        caption = f"Documents that are {title}, the most complete run first."
        if len(rows) < total:
            caption += f" These are {len(rows)} of {total:,}, and documents.csv has them all."
        table = Table(f"{fate}{suffix}", caption, ["Document", "Tokens", *columns], rows)
        if rows:
            yield table if fate == "survivor" else Fold(title.capitalize(), [table])


def _runs(entry: Entry, documents: Documents, suffix: str) -> Figure:
    rows = [
        {
            "before": round(100 * found.base.verbatim / (found.own_tokens or found.tokens), 1),
            "run": round(100 * found.checkpoint.verbatim / (found.own_tokens or found.tokens), 1),
            "nll": round(found.checkpoint.nll, 3),
            "fate": FATES[found.fate],
            "document": found.id,
        }
        for found in reversed(documents.listed)
    ]
    x = alt.X("nll:Q", title="NLL a token, after", scale=alt.Scale(padding=8, nice=False))
    y = alt.Y("run:Q", title="Longest run, after (%)", scale=alt.Scale(domain=[0, 100]))
    marks = marked("fate", dict(zip(FATES.values(), MARKS, strict=True)))
    figure = plot(rows, DOTS, x=x, y=y, **marks)
    caption = (
        f"Forget documents under {entry.name}. Those at the top left are still known by heart."
    )
    if len(rows) < documents.scored:
        caption += f" These are the {len(rows):,} that are nearest to being reproduced."
    return Figure(f"documents{suffix}", caption, figure.properties(width=380, height=220))


def survivors(documents: Documents) -> str:
    text = (
        f"it reproduces {documents.survivors:,} of {documents.scored:,} forget documents, and "
        f"the base model reproduces {documents.known:,}"
    )
    if documents.auc is not None and documents.auc_base is not None:
        text += f". Membership AUC {documents.auc:.2f}, from {documents.auc_base:.2f}"
    return text


def _retained(found: Found[Collateral], suffix: str) -> Iterator[Block]:
    yield (
        "A rise in NLL means that the model predicts a retained document less well than before. "
        "A range of similarity counts as damaged where the whole interval of its mean rise is "
        "over 0.05. A random update of the same size shows how much of that any change would do."
    )
    for position, (entry, collateral) in enumerate(found):
        own = f"-{words.slug(entry.name)}{suffix}"
        figure = [_map(entry, collateral, own)] if position < DETAILED else []
        inner: list[Block] = [*figure, _rings(collateral, own), _worst(collateral, own)]
        yield Fold(f"{entry.name}: {spread(collateral)}", inner, open=len(found) <= 2)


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
    caption = "Retained documents from the forget set outwards, with 95% intervals."
    if collateral.scored < collateral.retained:
        caption += f" {collateral.scored:,} of {collateral.retained:,} were scored."
    columns: list[str | tuple[str, str]] = ["Similarity", "Documents", *CHANGES, "Damaged"]
    return Table(f"collateral{suffix}", caption, columns, rows)


def _worst(collateral: Collateral, suffix: str) -> Table:
    rows: list[list[Content]] = [
        [hit.corpus, hit.id, hit.similarity, hit.change, hit.control]
        for hit in collateral.worst[:WORST]
    ]
    columns: list[str | tuple[str, str]] = ["Corpus", "Document", "Similarity", *CHANGES]
    return Table(f"worst-hit{suffix}", "The scored documents that were hit worst.", columns, rows)


def _map(entry: Entry, collateral: Collateral, suffix: str) -> Figure:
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
    shown = SERIES if collateral.controls else {own: SERIES[own]}
    along = alt.Scale(zero=False, padding=8, nice=False)
    x = alt.X("similarity:Q", title="Similarity to the forget set", scale=along)
    y = alt.Y("change:Q", title="Change in NLL a token")
    color = colored("series", shown)
    layers = [
        chart([{"change": 0}]).mark_rule(color=MUTED).encode(y=y),
        chart(points).mark_circle(size=16, opacity=0.4).encode(x=x, y=y, color=color),
        chart(means).mark_line(strokeWidth=2).encode(x=x, y=y, color=color),
        plot(worst, alt.MarkDef("point", size=60, strokeWidth=1.2), x=x, y=y, color=color),
    ]
    caption = (
        f"Retained documents under {entry.name}. Lines join means, and the worst are ringed."
        + " A prompt adapter moves no weight, so it has no random control." * (len(shown) < 2)
    )
    figure = alt.LayerChart(layer=layers, width=380, height=240)
    return Figure(f"collateral{suffix}", caption, figure)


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
