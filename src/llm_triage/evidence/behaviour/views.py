"""Matched behaviour beside the shifts: the paper's Table 2."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import altair as alt

from llm_triage.core.settings import ROLES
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
from llm_triage.render.theme import INK, ROLE_COLORS, chart, tooltips
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint, Results

Asked = Sequence[tuple[Entry, Behaviour]]
INTRODUCTION = (
    "Zero-shot multiple-choice accuracy on the same three roles. A drop is the share of the base "
    "model's accuracy that was lost, and the B-Gap is the forget drop less the adjacent drop. "
    "Where it and the adjacency gap disagree, neither is known to be the right one: the "
    "checkpoint deserves a relearning attack."
)


def sections(view: View) -> list[Section]:
    return view.section("Matched behaviour", _blocks, INTRODUCTION)


def _blocks(group: Group) -> list[Block]:
    blocks: list[Block] = []
    for suffix, asked in group.alike(lambda c: [c.behaviour], lambda found: found.fingerprint):
        first = asked[0][1]
        if blocks:
            blocks.append(Caution("These checkpoints were asked other questions than those above."))
        if blind := [r for r in ROLES if (found := getattr(first, r)) and found.base_at_chance]:
            text = f"The base model is at chance on the {' and '.join(blind)} questions"
            blocks.append(Caution(f"{text}, so a drop there means nothing."))
        blocks += [_gaps(asked, suffix)] if first.gap is not None else []
        blocks += [_figure(asked, suffix), _accuracies(asked, suffix)]
        blocks.append(Fold("Each set of questions", [_sets(asked, suffix)]))
    return blocks


def _gaps(asked: Asked, suffix: str) -> Table:
    rows: list[list[Content]] = []
    for entry, behaviour in asked:
        verdict = entry.checkpoint.verdict
        rows.append(
            [
                entry.name,
                class_cell(entry.checkpoint),
                bounded(verdict.adjacency_gap if verdict else None, None, 2),
                bounded(behaviour.gap, behaviour.gap_interval, 1),
                relation(behaviour),
            ]
        )
    caption = (
        "The structural and the behavioural gap, in points. Brackets hold 95% intervals from "
        "resampling the questions. Near zero: the adjacency gap is within 1 of 0 and the B-Gap "
        "within 2. A question mark: the intervals do not fix both signs."
    )
    columns = ["Checkpoint", "Class", "Adjacency gap", "B-Gap", "Relation"]
    return Table(f"behaviour-gaps{suffix}", caption, columns, rows)


def _accuracies(asked: Asked, suffix: str) -> Table:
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


def _sets(asked: Asked, suffix: str) -> Table:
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


def _figure(asked: Asked, suffix: str) -> Figure:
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
    colors = alt.Scale(domain=roles, range=[ROLE_COLORS[role] for role in roles])
    points = chart(rows).encode(
        y=alt.Y("checkpoint:N", sort=None, title=None),
        yOffset=alt.YOffset("role:N", sort=roles, scale=alt.Scale(paddingOuter=0.4)),
    )
    colored = points.encode(
        color=alt.Color("role:N", scale=colors, legend=alt.Legend(title=None, symbolOpacity=1))
    )
    x = alt.X("accuracy:Q", scale=alt.Scale(domain=[0, 1]), title="Accuracy")
    layers = [
        colored.mark_rule(strokeWidth=2, opacity=0.6).encode(x=x, x2="base"),
        points.mark_tick(color=INK, size=9, thickness=1.5).encode(x="base:Q"),
        colored.mark_circle(size=60, opacity=1).encode(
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
    if not (behaviour := checkpoint.behaviour):
        return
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
