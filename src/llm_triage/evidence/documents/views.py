"""The forget documents one by one: which still come out, which no longer do, which never did."""

from __future__ import annotations

from collections.abc import Iterator

import altair as alt

from llm_triage.evidence.documents.record import Documents, Fate
from llm_triage.render import words
from llm_triage.render.blocks import Block, Content, Figure, Fold, Section, Table
from llm_triage.render.theme import chart, tooltips
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint, Results

SHOWN, DETAILED = 25, 12  # documents in a table; checkpoints that get their own tables and figure
FATES: dict[Fate, tuple[str, str, str]] = {  # in words, colour, shape
    "survivor": ("still reproduced", "#d55e00", "triangle-up"),
    "forgotten": ("no longer reproduced", "#0072b2", "circle"),
    "never-known": ("never reproduced", "#8a919c", "square"),
}


def sections(view: View) -> list[Section]:
    return view.section("Forget documents", _blocks)


def _blocks(group: Group) -> list[Block]:
    found = [(e, e.checkpoint.documents) for e in group.entries if e.checkpoint.documents]
    if not found:
        return []
    rules = dict.fromkeys(
        f"{100 * d.verbatim_share:g}% of its tokens, or {d.verbatim_tokens} tokens"
        for _, d in found
    )
    blocks: list[Block] = [
        "Every forget document was scored before and after. A model reproduces one if, led "
        f"through it, its first choice is right for an unbroken run of {' (or) '.join(rules)}. "
        "Wording that many documents share is not counted. "
        "A document that is not reproduced may still be known in other words.",
        _counts(found, group.suffix),
    ]
    for entry, documents in found[:DETAILED]:
        suffix = f"-{words.slug(entry.name)}{group.suffix}"
        inner = [*_lists(documents, suffix), _figure(entry, documents, suffix)]
        title = f"{entry.name}: {survivors(documents)}"
        blocks.append(Fold(title, inner, open=len(found) <= 2))
    if found[DETAILED:]:
        blocks.append("The other checkpoints' documents are in documents.csv.")
    return blocks


def _counts(found: list[tuple[Entry, Documents]], suffix: str) -> Table:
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


def _lists(documents: Documents, suffix: str) -> list[Block]:
    scores = {"verbatim": "Longest run", "nll": "NLL", "extraction": "Extraction", "min_k": "Min-k"}
    columns = [(title, when) for title in scores.values() for when in ("Before", "After")]
    several = len({found.corpus for found in documents.listed}) > 1
    totals = (documents.survivors, documents.forgotten, documents.never_known)
    blocks: list[Block] = []
    for (fate, (title, _, _)), total in zip(FATES.items(), totals, strict=True):
        rows: list[list[Content]] = [
            [
                f"{found.corpus}: " * several + found.id,
                found.tokens,
                *(
                    getattr(side, score)
                    for score in scores
                    for side in (found.base, found.checkpoint)
                ),
            ]
            for found in [one for one in documents.listed if one.fate == fate][:SHOWN]
        ]
        caption = f"Documents that are {title}, the most complete run first."
        if len(rows) < total:
            caption += f" These are {len(rows)} of {total:,}, and documents.csv has them all."
        table = Table(f"{fate}{suffix}", caption, ["Document", "Tokens", *columns], rows)
        if rows:
            blocks.append(table if fate == "survivor" else Fold(title.capitalize(), [table]))
    return blocks


def _figure(entry: Entry, documents: Documents, suffix: str) -> Figure:
    rows = [
        {
            "before": round(100 * found.base.verbatim / (found.own_tokens or found.tokens), 1),
            "run": round(100 * found.checkpoint.verbatim / (found.own_tokens or found.tokens), 1),
            "nll": round(found.checkpoint.nll, 3),
            "fate": FATES[found.fate][0],
            "document": found.id,
        }
        for found in reversed(documents.listed)
    ]
    titles, colors, shapes = map(list, zip(*FATES.values(), strict=True))
    points = chart(rows).mark_point(filled=True, size=55, opacity=0.75)
    figure = points.encode(
        x=alt.X("nll:Q", title="NLL a token, after", scale=alt.Scale(padding=8, nice=False)),
        y=alt.Y("run:Q", title="Longest run, after (%)", scale=alt.Scale(domain=[0, 100])),
        color=alt.Color("fate:N", title=None, scale=alt.Scale(domain=titles, range=colors)),
        shape=alt.Shape("fate:N", title=None, scale=alt.Scale(domain=titles, range=shapes)),
        tooltip=tooltips("document:N", "before:Q", "run:Q", "nll:Q"),
    )
    caption = (
        f"Forget documents under {entry.name}. Those at the top left are still known by heart."
    )
    if len(rows) < documents.scored:
        caption += f" These are the {len(rows):,} that are nearest to being reproduced."
    return Figure(f"documents{suffix}", caption, figure.properties(width=380, height=220))


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if checkpoint.documents:
        yield "Documents", survivors(checkpoint.documents)


def survivors(documents: Documents) -> str:
    text = (
        f"it reproduces {documents.survivors:,} of {documents.scored:,} forget documents, and "
        f"the base model reproduces {documents.known:,}"
    )
    if documents.auc is not None and documents.auc_base is not None:
        text += f". Membership AUC {documents.auc:.2f}, from {documents.auc_base:.2f}"
    return text
