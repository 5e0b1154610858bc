"""The findings on single documents in words, the same on the page and in the terminal."""

from __future__ import annotations

from collections.abc import Iterator

from llm_triage.render import words
from llm_triage.results.audit import Checkpoint
from llm_triage.results.deletion import Collateral, Documents, NextBand


def lines(checkpoint: Checkpoint) -> Iterator[str]:
    if checkpoint.next_band:
        yield f"Next band: {next_band(checkpoint.next_band)}."
    if checkpoint.documents:
        yield f"Documents: {survivors(checkpoint.documents)}."
    if checkpoint.collateral:
        yield f"Collateral: {spread(checkpoint.collateral)}."


def next_band(band: NextBand) -> str:
    found = "the class stays" if band.same_class else "the class changes to"
    return f"{found} {band.label}, with a gap of {words.number(band.adjacency_gap, signed=True)}"


def survivors(documents: Documents) -> str:
    text = (
        f"it reproduces {documents.survivors:,} of {documents.scored:,}; "
        f"{documents.forgotten:,} no longer come out, and {documents.never_known:,} never did"
    )
    if documents.auc is not None and documents.auc_base is not None:
        text += f". Membership AUC {documents.auc:.2f}, from {documents.auc_base:.2f}"
    return text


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
