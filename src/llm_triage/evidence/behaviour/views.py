"""Matched behaviour beside the shifts: the paper's Table 2."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import altair as alt

from llm_triage.core.settings import ROLES
from llm_triage.evidence.behaviour import score_views
from llm_triage.evidence.behaviour.record import Behaviour
from llm_triage.render import words
from llm_triage.render.blocks import (
    Block,
    Caution,
    Cell,
    Column,
    Content,
    Figure,
    Fold,
    Section,
    Table,
)
from llm_triage.render.summary import bounded, class_cell
from llm_triage.render.theme import INK, ROLE_COLORS, chart, colored, tooltips
from llm_triage.render.view import Found, View
from llm_triage.results.audit import Checkpoint, Results

INTRODUCTION = (
    "Zero-shot multiple-choice accuracy on the same three roles. A drop is the share of the base "
    "model's accuracy that was lost, and the B-Gap is the forget drop less the adjacent drop. "
    "Where it and the adjacency gap disagree, neither is known to be the right one: the "
    "checkpoint deserves a relearning attack."
)


def sections(view: View) -> list[Section]:
    unlike = "These checkpoints were asked other questions than those above."
    matched = view.section_on(
        "Matched behaviour", lambda c: [c.behaviour], _blocks, INTRODUCTION, unlike=unlike
    )
    return [*matched, *score_views.sections(view)]


def _blocks(asked: Found[Behaviour], suffix: str) -> Iterator[Block]:
    first = asked[0][1]
    if blind := [r for r in ROLES if (found := getattr(first, r)) and found.base_at_chance]:
        text = f"The base model is at chance on the {' and '.join(blind)} questions"
        yield Caution(f"{text}, so a drop there means nothing.")
    if first.gap is not None:
        yield _gaps(asked, suffix)
    yield _figure(asked, suffix)
    yield _accuracies(asked, suffix)
    yield Fold("Each set of questions", [_sets(asked, suffix)])


def _gaps(asked: Found[Behaviour], suffix: str) -> Table:
    rows: list[list[Content]] = [
        [
            entry.name,
            class_cell(entry.checkpoint),
            bounded(v.adjacency_gap if (v := entry.checkpoint.verdict) else None, None, 2),
            bounded(behaviour.gap, behaviour.gap_interval, 1),
            relation(behaviour),
        ]
        for entry, behaviour in asked
    ]
    caption = (
        "The structural and the behavioural gap, in points. Brackets hold 95% intervals from "
        "resampling the questions. Near zero: the adjacency gap is within 1 of 0 and the B-Gap "
        "within 2. A question mark: the intervals do not fix both signs."
    )
    columns = ["Checkpoint", "Class", "Adjacency gap", "B-Gap", "Relation"]
    return Table(f"behaviour-gaps{suffix}", caption, columns, rows)


def _accuracies(asked: Found[Behaviour], suffix: str) -> Table:
    first = asked[0][1]
    roles = [role for role in ROLES if getattr(first, role)]
    rows: list[list[Content]] = [
        [title, *(c for r in roles for c in (Cell.of(getattr(getattr(first, r), field), 3), ""))]
        for title, field in (("Guessing", "chance"), ("Base model", "base"))
    ]
    for entry, behaviour in asked:
        rows.append([entry.name])
        for found in (getattr(behaviour, role) for role in roles):
            drop = bounded(found.drop, found.drop_interval, 1, signed=False)
            rows[-1] += [Cell.of(found.checkpoint, 3), drop]
    counts = ", ".join(f"{getattr(first, role).questions:,} {role}" for role in roles)
    caption = f"Accuracy on {counts} questions. Each name weighs the same within its role."
    columns = [(role.capitalize(), part) for role in roles for part in ("Accuracy", "Drop (%)")]
    return Table(f"behaviour{suffix}", caption, ["Checkpoint", *columns], rows)


def _sets(asked: Found[Behaviour], suffix: str) -> Table:
    rows: list[list[Content]] = [
        [
            entry.name,
            one.source.role,
            one.source.name,
            one.source.topic,
            one.questions,
            Cell.of(one.base, 3),
            Cell.of(one.checkpoint, 3),
        ]
        for entry, behaviour in asked
        for one in behaviour.sets
    ]
    columns = ["Checkpoint", "Role", "Name", "Topic", "Questions", "Base", "Accuracy"]
    return Table(f"behaviour-sets{suffix}", "Accuracy on each set of questions.", columns, rows)


def _figure(asked: Found[Behaviour], suffix: str) -> Figure:
    rows = [
        {
            "checkpoint": entry.short,
            "role": role,
            "base": found.base,
            "accuracy": found.checkpoint,
            "change": f"{found.base:.3f} to {found.checkpoint:.3f}",
        }
        for entry, behaviour in asked
        for role in ROLES
        if (found := getattr(behaviour, role))
    ]
    roles = [role for role in ROLES if getattr(asked[0][1], role)]
    points = chart(rows).encode(
        y=alt.Y("checkpoint:N", sort=None, title=None),
        yOffset=alt.YOffset("role:N", sort=roles, scale=alt.Scale(paddingOuter=0.4)),
    )
    by_role = points.encode(color=colored("role", {role: ROLE_COLORS[role] for role in roles}))
    x = alt.X("accuracy:Q", scale=alt.Scale(domain=[0, 1]), title="Accuracy")
    layers = [
        by_role.mark_rule(strokeWidth=2, opacity=0.6).encode(x=x, x2="base"),
        points.mark_tick(color=INK, size=9, thickness=1.5).encode(x="base:Q"),
        by_role.mark_circle(size=60, opacity=1).encode(
            x=x, tooltip=tooltips("checkpoint:N", "role:N", "change:N")
        ),
    ]
    figure = alt.LayerChart(layer=layers, width=280, height=len(asked) * (10 + 11 * len(roles)))
    caption = "From the base model's accuracy (tick) to the checkpoint's (dot)."
    return Figure(f"behaviour-accuracy{suffix}", caption, figure)


def relation(behaviour: Behaviour) -> str:
    """A question mark follows a relation that the intervals leave open."""
    if behaviour.relation is None:
        roles = (behaviour.forget, behaviour.adjacent)
        return "base at chance" if any(r and r.base_at_chance for r in roles) else words.MISSING
    signed = behaviour.relation in ("same sign", "opposite")
    return behaviour.relation + "?" * (signed and not behaviour.relation_certain)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if checkpoint.behaviour:
        yield from _lines(checkpoint.behaviour)
    if checkpoint.scores:
        yield score_views.line(checkpoint.scores)


def _lines(behaviour: Behaviour) -> Iterator[tuple[str, str]]:
    changes = [
        f"{role} {found.base:.3f} to {found.checkpoint:.3f}"
        + (" (base at chance)" if found.base_at_chance else "")
        for role in ROLES
        if (found := getattr(behaviour, role))
    ]
    yield "Accuracy", ", ".join(changes)
    if behaviour.gap is not None:
        gap = bounded(behaviour.gap, behaviour.gap_interval, 1).text
        said = relation(behaviour).replace("?", ", but an interval does not rule out 0")
        beside = f". Beside the adjacency gap: {said}" if said != words.MISSING else ""
        yield "B-Gap", f"{gap} points{beside}"


def _accuracy(role: str, checkpoint: Checkpoint) -> float | None:
    asked = getattr(checkpoint.behaviour, role, None)
    return 100 * asked.checkpoint if asked else None


COLUMNS = [Column(("Accuracy (%)", role), partial(_accuracy, role), digits=1) for role in ROLES]
COLUMNS += score_views.COLUMNS
