"""A sweep or a training run: CoFi shifts along the tag that --x names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import altair as alt

from llm_triage.core.settings import ROLES, Role
from llm_triage.render import tags, words
from llm_triage.render.axes import DECADES, Axis
from llm_triage.render.blocks import Block, Figure, Section
from llm_triage.render.theme import ROLE_COLORS, chart, colored, tooltips
from llm_triage.render.view import Entry, Group, View

WIDTH, HEIGHT = 380, 220


def build(view: View) -> Section | None:
    if (tag := view.x) is None:
        return None
    return Section("Curves", view.by_group(lambda group: _blocks(view, group, tag)))


def _blocks(view: View, group: Group, tag: str) -> list[Block]:
    entries = [e for e in group.entries if e.checkpoint.verdict and tag in e.checkpoint.tags]
    if not entries:
        return []
    # Colour can show the roles or a tag, not both.
    panels: list[Sequence[Role]] = [[role] for role in ROLES] if view.color else [ROLES]
    blocks: list[Block] = [_figure(view, entries, tag, roles, group.suffix) for roles in panels]
    if absent := len(group.entries) - len(entries):
        blocks.append(f"Not shown: {words.count(absent, 'checkpoint')} with no {tag} or no class.")
    return blocks


def _along(entries: Sequence[Entry], tag: str) -> tuple[alt.X, list[object]]:
    title = words.plain(tag)
    if not tags.is_numeric(entries, tag):
        levels = tags.levels(entries, tag)
        x = alt.X("x:O").scale(domain=list(levels.values())).axis(title=title, labelAngle=-45)
        return x, [levels[tags.text_of(entry, tag)] for entry in entries]
    values = [float(entry.checkpoint.tags[tag]) for entry in entries]
    scale: dict[str, Any] = {"padding": 12, "nice": False}
    if min(values) > 0 and max(values) > DECADES * min(values):
        scale["type"], title = "log", f"{title}, log scale"
    else:
        scale["zero"] = False
    spelling = ".3~e" if 0 < min(map(abs, values)) < 1e-3 else ".6~g"
    axis = alt.Axis(
        title=title, format=spelling, grid=False, labelOverlap="greedy", labelSeparation=6
    )
    if len(set(values)) <= 8:
        axis["values"] = sorted(set(values))
    return alt.X("x:Q", scale=alt.Scale(**scale), axis=axis), list(values)


def _figure(
    view: View, entries: Sequence[Entry], tag: str, roles: Sequence[Role], suffix: str
) -> Figure:
    x, positions = _along(entries, tag)
    series = tags.levels(entries, view.color) if view.color else {}
    means = [getattr(e.checkpoint.verdict, role).mean for e in entries for role in ROLES]
    axis = Axis.around(means, [1.1 * max(means)], HEIGHT)
    rows = [
        {
            "x": position,
            "y": (shift := getattr(entry.checkpoint.verdict, role)).mean,
            "low": axis.clamp(shift.mean - (shift.ci95 or 0)),
            "high": axis.clamp(shift.mean + (shift.ci95 or 0)),
            "series": series[tags.text_of(entry, view.color)] if view.color else role,
            "checkpoint": entry.name,
            "class": words.badge(entry.checkpoint),
            "shift": f"{words.interval(shift)}% on {role} text",
        }
        for entry, position in zip(entries, positions, strict=True)
        for role in roles
    ]
    color = tags.color(entries, view.color) if view.color else colored("series", ROLE_COLORS)
    role = roles[0] if view.color else ""
    y = axis.encoding(f"{role.capitalize()} CoFi shift (%)".strip())
    base = chart(rows).encode(x=x, color=color)
    layers = [
        base.mark_rule(opacity=0.55).encode(y=alt.Y("low:Q", **y), y2=alt.Y2("high")),
        base.mark_line(strokeWidth=1.6).encode(y=alt.Y("mean(y):Q", **y)),
        base.mark_circle(size=55, opacity=1).encode(
            y=alt.Y("y:Q", **y), tooltip=tooltips("checkpoint:N", "class:N", "shift:N")
        ),
    ]
    caption = (
        f"The {role or 'CoFi'} shift by {tag}, with any 95% intervals. "
        "Where checkpoints share a value, the line passes through their mean."
    )
    name = f"curve-{role}{suffix}" if role else f"curve{suffix}"
    return Figure(name, caption, alt.LayerChart(layer=layers, width=WIDTH, height=HEIGHT))
