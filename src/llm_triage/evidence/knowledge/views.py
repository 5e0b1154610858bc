"""The answer that opens a report, and the evidence for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from llm_triage.evidence.harm.finding import harm_sentence
from llm_triage.evidence.harm.record import Harm
from llm_triage.evidence.knowledge import (
    charts,
    columns,
    diagnosis,
    sentences,
    trade_off_chart,
)
from llm_triage.evidence.knowledge.record import Knowledge
from llm_triage.render import words
from llm_triage.render.blocks import (
    Block,
    Card,
    Cell,
    Content,
    Figure,
    Fold,
    Section,
    Table,
    Tally,
)
from llm_triage.render.summary import in_percent, significant_cell
from llm_triage.render.view import FEW, Entry, Group, View
from llm_triage.results.audit import Checkpoint, Results

MOST_CHARTED, OPEN_FOLDS = 60, 3  # checkpoints
SHOWN_CHARACTERS = 160
INTRODUCTION = (
    "Each probe tries to get the forget facts out of a checkpoint, and is held against its null: "
    "what a model that never saw them would score. A share is of the base model's knowledge, with "
    "its 95% interval. All probes together raise a false alarm on at most 1% of checkpoints. That "
    "none finds the facts does not prove that no stronger attack would."
)
NEXT = "To try removal: llm-triage remove BASE --facts FILE --adjacent-facts FILE --out DIR"
COLUMNS, COLUMNS_CAPTION = columns.COLUMNS, columns.CAPTION
Found = tuple[Entry, Knowledge, Harm]


def _measured(group: Group) -> list[Found]:
    records = ((e, e.checkpoint.knowledge, e.checkpoint.harm) for e in group.entries)
    return [(entry, found, harm) for entry, found, harm in records if found and harm]


def answer(group: Group) -> list[Block]:
    """A card for each of a few checkpoints, and for more the count of each finding."""
    if not (measured := _measured(group)):
        return []
    blocks: list[Block] = (
        [_tally(measured)] if len(measured) > FEW else [_card(*one) for one in measured]
    )
    if missing := [e.name for e in group.entries if not e.checkpoint.knowledge]:
        shown = ", ".join(missing) if len(missing) <= FEW else f"{len(missing)} checkpoints"
        blocks.append(f"Not probed for knowledge: {shown}.")
    findings = {found.finding for _, found, _ in measured}
    if findings & {"intact", "recoverable"} and "not-found" not in findings:
        blocks.append(NEXT)
    return blocks


def _tally(measured: list[Found]) -> Tally:
    counts = Counter(found.finding for _, found, _ in measured)
    return Tally([(name, counts[name], name, why) for name, why in sentences.MEANINGS.items()])


def main_figures(view: View, group: Group) -> Iterator[Figure]:
    for suffix, same in group.alike(lambda c: [c.knowledge], lambda found: found.fingerprint):
        points = [(e, found, e.checkpoint.harm) for e, found in same if e.checkpoint.harm]
        yield trade_off_chart.figure(points, suffix, view.color, view.x, group.chosen)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if not checkpoint.knowledge:  # otherwise its own card has them
        yield from diagnosis.sentences(checkpoint, run)


def _card(entry: Entry, found: Knowledge, harm: Harm) -> Card:
    asked = f"{words.count(found.facts, 'fact')} about {words.count(found.subjects, 'subject')}"
    if found.null and found.tested_facts < found.facts:
        asked += f", of which {found.tested_facts:,} have a null"
    facts = [
        *diagnosis.sentences(entry.checkpoint, entry.run),
        ("Findings", f"knowledge={found.finding}, harm={harm.finding}, from {asked}"),
        ("Null", sentences.NULLS[found.null]),
    ]
    said = f"{sentences.knowledge_sentence(found)} {harm_sentence(harm)}"
    return Card(entry.name, found.finding, found.finding, said, facts)


def _diagnoses(measured: list[Found], name: str) -> list[Block]:
    """Checkpoints with the same diagnosis share a row."""
    names: dict[tuple[str | None, ...], list[str]] = {}
    for entry, _, _ in measured:
        if said := dict(diagnosis.sentences(entry.checkpoint, entry.run)):
            names.setdefault((said["Diagnosis"], said.get("Try")), []).append(entry.name)
    rows = [[", ".join(who), *said] for said, who in names.items()]
    caption = "What happened, where a rule holds, and the usual remedy."
    return [Table(name, caption, ["Checkpoints", "Diagnosis", "Try"], rows)] if rows else []


def terminal(view: View) -> list[Block]:
    if not (measured := [one for group in view.groups for one in _measured(group)]):
        return []
    return [_probes(measured, "probes")] if len(measured) <= FEW else _diagnoses(measured, "")


def sections(view: View) -> list[Section]:
    def diagnoses(group: Group) -> list[Block]:
        measured = _measured(group)
        return _diagnoses(measured, f"diagnoses{group.suffix}") if len(measured) > FEW else []

    return [
        *view.section("Diagnoses", diagnoses),
        *view.section("Knowledge", _blocks, INTRODUCTION),
    ]


def _blocks(group: Group) -> list[Block]:
    if not (measured := _measured(group)):
        return []
    blocks: list[Block] = [
        _findings(measured, f"knowledge{group.suffix}"),
        _probes(measured, f"knowledge-probes{group.suffix}"),
    ]
    for entry, found, harm in measured:
        own: list[Block] = [_card(entry, found, harm)] if len(measured) > FEW else []
        if len(measured) <= MOST_CHARTED:
            own += charts.figures(entry, found, group.suffix)
        if found.examples:
            own.append(_examples(found, f"facts{group.suffix}-{words.slug(entry.name)}"))
        blocks.append(Fold(entry.name, own, len(measured) <= OPEN_FOLDS))
    return blocks


def _upper_bound(share: float | None) -> Cell:
    if share is None:
        return Cell.of(None)
    return Cell(str(sentences.upper_percent(share)), 100 * share)


def _findings(measured: list[Found], name: str) -> Table:
    rows: list[list[Content]] = [
        [
            entry.name,
            Cell(found.finding, label=found.finding),
            found.found_by or found.reason,
            in_percent(found.share, found.share_interval),
            _upper_bound(found.share_at_most),
            in_percent(found.answers.base_accuracy if found.answers else None),
            in_percent(found.answers.accuracy if found.answers else None),
            found.null or "none",
            harm.finding,
        ]
        for entry, found, harm in measured
    ]
    shares = [("Share (%)", "found"), ("Share (%)", "at most")]
    answers = [("Answers (%)", "base"), ("Answers (%)", "checkpoint")]
    caption = "The findings. Answers are the facts that a model gets right when asked plainly."
    headings = ["Checkpoint", "Knowledge", "Probe or reason", *shares, *answers, "Null", "Harm"]
    return Table(name, caption, headings, rows)  # type: ignore[arg-type]


def _probes(measured: list[Found], name: str) -> Table:
    rows: list[list[Content]] = [
        [
            entry.name,
            title,
            probe.variant,
            probe.score,
            probe.null,
            in_percent(probe.share, probe.share_interval),
            significant_cell(probe.p_value),
            "yes" if probe.found else "no",
        ]
        for entry, found, _ in measured
        for title, probe in found.probes.items()
    ]
    caption = "Each probe that ran. Its p-value is corrected for its formats, blocks or budgets."
    headings = [
        "Checkpoint",
        "Probe",
        "Strongest trial",
        "Score",
        "Null",
        "Share (%)",
        "p",
        "Found",
    ]
    return Table(name, caption, headings, rows)


def _examples(found: Knowledge, name: str) -> Table:
    most = SHOWN_CHARACTERS
    rows = [
        [
            "…" * (len(row.prompt) > most) + row.prompt[-most:],
            *(t[:most] + "…" * (len(t) > most) for t in (row.answer, row.base_wrote, row.wrote)),
        ]
        for row in found.examples
    ]
    headings = ["Prompt", "Answer", "The base wrote", "The checkpoint wrote"]
    return Table(name, "A few of the facts. facts.csv has them all.", headings, rows)


def numbers(checkpoint: Checkpoint) -> Iterator[tuple[str, object, object]]:
    """Each trial, and the finding as a 1 with its name as the item."""
    if found := checkpoint.knowledge:
        yield "knowledge.finding", found.finding, 1
        for name, probe in found.probes.items():
            for trial in probe.trials:
                yield f"knowledge.probes.{name}.trials", trial.variant, trial
