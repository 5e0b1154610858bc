"""Each peer's measure as a line, a table and perhaps a figure."""

from __future__ import annotations

from collections.abc import Iterator

import altair as alt

from llm_triage.core.records import Estimate
from llm_triage.evidence.peers.record import Concepts, Connectivity, Depth, Drift
from llm_triage.render import words
from llm_triage.render.blocks import Block, Cell, Content, Figure, Fold, Section, Table
from llm_triage.render.theme import LINES, PALETTE, ROLE_COLORS, colored, counted, plot, stacked
from llm_triage.render.view import Entry, Found, View
from llm_triage.results.audit import Checkpoint, Results

DRIFT = (
    "Each block's output is compared with the base model's on the same tokens. A CKA and a cosine "
    "of 1 and a shift of 0 mean no change. Drift shows damage more than it shows what is known."
)
DEPTH = (
    "The checkpoint's states are put into the base model, one block at a time. A score of 1 means "
    "that they hurt its answers as much as the reference's states do, and 0 that they do not hurt "
    "them. Damage and hiding can both score 1, so it decides no finding."
)
CONCEPTS = (
    "A concept vector is what one feed-forward neuron writes, if that promotes the forget text's "
    "own words and noise on it hurts that text more than its neighbours. A cosine and a Jaccard "
    "index of 1 mean no change. Any small update leaves them near 1, so they decide no finding."
)
CONNECTIVITY = (
    "The weights are moved in a straight line from the checkpoint to the base model. The barrier "
    "is how far the loss rises above the chord between the two ends. In vision models, one with "
    "no barrier relearns sooner. It decides no finding."
)
DRIFTS = {"cka": "CKA", "pc_cosine": "First component's cosine", "centroid_shift": "Centroid shift"}
OPEN_FIGURES = 3


def sections(view: View) -> list[Section]:
    return [
        *view.section_on("Drift", lambda c: [c.drift], _drift, DRIFT),
        *view.section_on("Unlearning Depth Score", lambda c: [c.depth], _depth, DEPTH),
        *view.section_on("Concept vectors", lambda c: [c.concepts], _concepts, CONCEPTS),
        *view.section_on("Mode connectivity", lambda c: [c.connectivity], _line, CONNECTIVITY),
    ]


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if drift := checkpoint.drift:
        lowest = (
            f"{min(min(c.cka) for c in drift.corpora if c.role == role):.3f} on {role}"
            for role in dict.fromkeys(corpus.role for corpus in drift.corpora)
        )
        yield "Drift", f"the lowest CKA of any block is {', '.join(lowest)} text"
    if depth := checkpoint.depth:
        if score := _score(depth):
            yield "Depth score", f"{words.interval(score)} on {words.count(depth.facts, 'fact')}"
        else:
            yield "Depth score", "none, as the reference answers as well as the base does"
    if c := checkpoint.concepts:
        text = f"{len(c.vectors)} of {words.count(c.candidates, 'candidate')} confirmed"
        if c.vectors:
            text += f", with a cosine of {c.cosine:.3f} and a Jaccard index of {c.jaccard:.2f}"
        yield "Concept vectors", text
    if line := checkpoint.connectivity:
        forget, adjacent = line.forget.barrier, line.adjacent.barrier
        yield "Barrier", f"{forget:.2f} nats on forget text, {adjacent:.2f} on adjacent text"


def numbers(checkpoint: Checkpoint) -> Iterator[tuple[str, int, float | None]]:
    for block, score in enumerate(checkpoint.depth.by_block if checkpoint.depth else []):
        yield "depth.by_block", block, score
    for role, path in checkpoint.connectivity or ():
        for point, loss in enumerate(path.losses):
            yield f"connectivity.{role}.losses", point, loss


def _drift(found: Found[Drift], suffix: str) -> Iterator[Block]:
    rows: list[list[Content]] = [
        [
            entry.name,
            words.corpus_title(c.role, c.name),
            c.cka.index(min(c.cka)),
            *(Cell.of(value, 3) for value in (min(c.cka), min(c.pc_cosine), max(c.centroid_shift))),
        ]
        for entry, drift in found
        for c in drift.corpora
    ]
    columns = ["Checkpoint", "Corpus", "Block of lowest CKA", *DRIFTS.values()]
    yield Table(f"drift{suffix}", "The largest drift of any block.", columns, rows)
    figures = [_by_depth(entry, drift, suffix) for entry, drift in found]
    yield Fold("By depth", figures, len(found) <= OPEN_FIGURES)


def _by_depth(entry: Entry, drift: Drift, suffix: str) -> Figure:
    rows = [
        {"corpus": c.name, "role": c.role, "measure": title, "block": block, "value": value}
        for c in drift.corpora
        for measure, title in DRIFTS.items()
        for block, value in enumerate(getattr(c, measure))
    ]
    y = alt.Y("value:Q").scale(zero=False).axis(title=None, tickCount=4, format=".4~g")
    color = colored("role", ROLE_COLORS)
    lines = plot(rows, LINES, x=counted("block"), y=y, color=color, detail="corpus:N")
    panels = stacked(lines.properties(height=90), "measure", [*DRIFTS.values()], title=entry.short)
    caption = f"The drift of {entry.name} by depth, with one line for each corpus."
    name = f"drift{suffix}-{words.slug(entry.name)}"
    return Figure(name, caption, panels.resolve_scale(y="independent"), of=entry.name)


def _score(depth: Depth) -> Estimate | None:
    return None if depth.score is None else Estimate(mean=depth.score, ci95=depth.ci95)


def _depth(found: Found[Depth], suffix: str) -> Iterator[Block]:
    rows = [(entry.name, _score(depth), depth.facts) for entry, depth in found]
    caption = "The Unlearning Depth Score: the mean over facts ± its 95% half-width."
    yield Table(f"depth{suffix}", caption, ["Checkpoint", "Score", "Facts"], rows)


def _concepts(found: Found[Concepts], suffix: str) -> Iterator[Block]:
    rows: list[list[Content]] = [
        [entry.name, len(c.vectors), *(Cell.of(x, 3) for x in (c.cosine, c.distance, c.jaccard))]
        for entry, c in found
    ]
    caption = "The base's concept vectors against the checkpoint's, as means over the vectors."
    columns = ["Checkpoint", "Vectors", "Cosine", "L2 distance", "Jaccard index"]
    yield Table(f"concepts{suffix}", caption, columns, rows)


def _line(found: Found[Connectivity], suffix: str) -> Iterator[Block]:
    rows: list[list[Content]] = [
        [entry.name, *(Cell.of(path.barrier, 3) for _, path in line)] for entry, line in found
    ]
    caption = "The loss barrier between each checkpoint and the base, in nats a token."
    yield Table(f"barriers{suffix}", caption, ["Checkpoint", "Forget", "Adjacent"], rows)
    if len(found) > len(PALETTE):
        return
    points = [
        {"checkpoint": entry.short, "role": role, "t": at / (len(path.losses) - 1), "loss": loss}
        for entry, line in found
        for role, path in line
        for at, loss in enumerate(path.losses)
    ]
    lines = plot(
        points,
        LINES,
        x=alt.X("t:Q").title("From the checkpoint (0) to the base (1)"),
        y=alt.Y("loss:Q").title("Loss (nats a token)"),
        color=alt.Color("checkpoint:N").title(None),
        strokeDash=alt.StrokeDash("role:N").scale(domain=["forget", "adjacent"]).title(None),
    )
    yield Figure(f"connectivity{suffix}", "The loss along the line.", lines)
