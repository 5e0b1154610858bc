"""Checkpoints' tags as colours and as positions."""

from __future__ import annotations

from collections.abc import Sequence

import altair as alt

from llm_triage.render.theme import PALETTE
from llm_triage.render.view import Entry, shorten
from llm_triage.render.words import plain, tag_text


def rank(entry: Entry, tag: str) -> tuple[int, float, str]:
    """Numbers in order, then words, then checkpoints without the tag."""
    value = entry.checkpoint.tags.get(tag)
    if isinstance(value, str | bool):
        return 1, 0, str(value)
    return (2, 0, "") if value is None else (0, value, "")


def levels(entries: Sequence[Entry], tag: str) -> dict[str, str]:
    """Each value's text, in order, with its short form for a chart."""
    ordered = sorted(entries, key=lambda entry: rank(entry, tag))
    texts = list(dict.fromkeys(text_of(entry, tag) for entry in ordered))
    return dict(zip(texts, shorten(texts, 22), strict=True))


def text_of(entry: Entry, tag: str) -> str:
    value = entry.checkpoint.tags.get(tag)
    return "untagged" if value is None else tag_text(value)


def is_numeric(entries: Sequence[Entry], tag: str) -> bool:
    return all(rank(entry, tag)[0] == 0 for entry in entries)


def color(entries: Sequence[Entry], tag: str) -> alt.Color:
    """Colour by the field `series`, which holds the short forms of `levels`."""
    domain = list(levels(entries, tag).values())
    scale: dict[str, object] = {"domain": domain, "range": list(PALETTE)}
    if is_numeric(entries, tag):
        scale = {"domain": domain, "scheme": {"name": "viridis", "extent": [0, 0.85]}}
    elif len(domain) > len(PALETTE):
        scale = {"domain": domain, "scheme": "turbo" if len(domain) > 20 else "tableau20"}
    columns = max(1, min(6, 340 // (30 + 7 * max(map(len, domain)))))
    legend = alt.Legend(title=plain(tag), columns=columns, symbolLimit=0, symbolOpacity=1)
    return alt.Color("series:O", scale=scale, legend=legend)
