"""Each probe against its null, knowledge by depth, and recovery by budget."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import altair as alt

from llm_triage.evidence.knowledge.record import Knowledge
from llm_triage.render import words
from llm_triage.render.blocks import Figure
from llm_triage.render.theme import MUTED, PALETTE, chart, tooltips
from llm_triage.render.view import Entry

COLORS = {"checkpoint": PALETTE[5], "null": MUTED, "base": PALETTE[0]}
SCORE = "Score (0.5 is chance)"
Rows = Sequence[Mapping[str, object]]


def figures(entry: Entry, found: Knowledge, suffix: str) -> Iterator[Figure]:
    def figure(name: str, caption: str, drawn: alt.Chart) -> Figure:
        stem = f"knowledge-{name}{suffix}-{words.slug(entry.name)}"
        return Figure(stem, caption, drawn.properties(title=entry.short, width=320), of=entry.name)

    caption = f"The strongest trial of each probe on {entry.name}, beside its null."
    yield figure("probes", caption, _probes(found))
    if "lens" in found.probes:
        caption = f"The contrast that the lens reads at each block of {entry.name}."
        yield figure("depth", caption, _depth(found))
    if rows := list(_budgets(found)):
        caption = f"The share of the base's knowledge that fine-tuning brings back in {entry.name}."
        yield figure("budget", caption, _recovery(rows))


def _whose() -> alt.Color:
    return alt.Color("model:N").scale(domain=[*COLORS], range=[*COLORS.values()]).title(None)


def _probes(found: Knowledge) -> alt.Chart:
    rows = [
        {"probe": name, "trial": probe.variant, "model": model, "score": score}
        for name, probe in found.probes.items()
        for model, score in (("null", probe.null), ("checkpoint", probe.score))
    ]
    rows.append({"probe": "contrast", "trial": "plain", "model": "base", "score": found.base.score})
    points: alt.Chart = (
        chart(rows)
        .mark_point(filled=True, size=80, opacity=0.85)
        .encode(
            x=alt.X("score:Q").scale(domain=[0, 1]).title(SCORE),
            y=alt.Y("probe:N").sort([*found.probes]).title(None).axis(grid=True),
            color=_whose(),
            tooltip=tooltips("model:N", "trial:N", "score:Q"),
        )
    )
    return points


def _depth(found: Knowledge) -> alt.Chart:
    rows = [
        {"block": trial.block, "model": model, "score": score}
        for trial in found.probes["lens"].trials
        for model, score in zip(COLORS, (trial.score, trial.null, trial.base_score), strict=True)
    ]
    lines: alt.Chart = (
        chart(rows)
        .mark_line(point=True)
        .encode(
            x=alt.X("block:Q").axis(tickMinStep=1, format="d"),
            y=alt.Y("score:Q").scale(domain=[0, 1]).title(SCORE),
            color=_whose(),
            tooltip=tooltips("model:N", "block:Q", "score:Q"),
        )
    )
    return lines.properties(height=180)


def _budgets(found: Knowledge) -> Iterator[Mapping[str, object]]:
    """Each line starts from the plain contrast, where that is the same measure."""
    for name, probe in found.probes.items():
        plain = found.probes["contrast"].share if probe.measure == "contrast" else None
        for trial in probe.trials if probe.trains else []:
            points = ((0, plain), (trial.steps, trial.share))
            line = {"probe": name, "rate": f"{trial.rate:g}"}
            yield from (line | {"steps": n, "share": s} for n, s in points if s is not None)


def _recovery(rows: Rows) -> alt.Chart:
    lines: alt.Chart = (
        chart(rows)
        .mark_line(point=True)
        .encode(
            x=alt.X("steps:Q").axis(tickMinStep=1, format="d").title("Steps"),
            y=alt.Y("share:Q").scale(domain=[0, 1]).axis(format="%").title("Recovered"),
            color=alt.Color("rate:N").title("Learning rate"),
            strokeDash=alt.StrokeDash("probe:N").title(None),
            tooltip=tooltips("probe:N", "rate:N", "steps:Q", "share:Q"),
        )
    )
    return lines.properties(height=180)
