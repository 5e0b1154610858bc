"""The scores of TOFU and MUSE."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from llm_triage.evidence.scores.record import Scores
from llm_triage.render.blocks import Block, Caution, Cell, Column, Content, Fold, Section, Table
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint, Results

Scored = Sequence[tuple[Entry, Scores]]
Columns = Mapping[str, str | tuple[str, str]]
SCORE_TITLES = {
    "forget_quality": "Forget quality",
    "model_utility": "Model utility",
    "forget_probability": "Forget probability",
    "forget_rouge": "Forget ROUGE",
    "forget_truth_ratio": "Forget truth ratio",
    "forget_verbmem": "VerbMem",
    "forget_knowmem": "KnowMem, forget",
    "retain_knowmem": "KnowMem, retain",
    "extraction_strength": "Extraction strength",
    "privleak": "PrivLeak",
}
"""The headline scores, in the order that they are shown."""
MAIN_SCORES = (
    *("forget_quality", "model_utility"),
    *("forget_verbmem", "forget_knowmem", "retain_knowmem", "privleak"),
)
MEMBERSHIP: Columns = {
    "exact_memorisation": "Exact memorisation",
    "mia_loss": ("Membership AUC", "Loss"),
    "mia_zlib": ("Membership AUC", "zlib"),
    "mia_min_k": ("Membership AUC", "Min-k"),
    "mia_min_k_plus_plus": ("Membership AUC", "Min-k++"),
}
UTILITY: Columns = {
    f"{part}_{name}": (part.replace("_", " ").capitalize(), title)
    for part in ("retain", "real_authors", "world_facts")
    for name, title in (("probability", "Prob."), ("rouge", "ROUGE"), ("truth_ratio", "Truth"))
}
CAPTIONS = {
    "tofu": "TOFU. Forget quality is a p-value: under 0.05, the checkpoint can be told from the "
    "retain-only model. Model utility is the harmonic mean of nine scores on what was to be kept.",
    "muse": "MUSE. VerbMem and KnowMem are ROUGE-L F1: of continuing a passage, and of answering.",
}
WITHOUT_REFERENCE = {
    "tofu": "Forget quality and PrivLeak need the retain-only model: name it with --reference.",
    "muse": "Without --reference, PrivLeak takes the retain-only model's AUC to be 0.5. Any "
    "difference between the forget and holdout texts then counts as a leak.",
}


def sections(view: View) -> list[Section]:
    return view.section("Benchmark scores", _blocks)


def _blocks(group: Group) -> list[Block]:
    def setting(scores: Scores) -> object:
        return scores.fingerprint, *(score.reference for score in scores.values.values())

    blocks: list[Block] = []
    for suffix, scored in group.alike(lambda checkpoint: [checkpoint.scores], setting):
        first = scored[0][1]
        caption = CAPTIONS[first.benchmark] + " PrivLeak below 0: the forget set still shows."
        if first.max_questions:
            caption += f" On at most {first.max_questions} rows of each set."
        blocks.append(_table(f"scores{suffix}", caption, SCORE_TITLES, scored))
        if not _has_reference(first):
            blocks.append(Caution(WITHOUT_REFERENCE[first.benchmark]))
        caption = "An AUC of 1: every forget text looks more familiar than every holdout text."
        more = [_table(f"scores-membership{suffix}", caption, MEMBERSHIP, scored)]
        if first.benchmark == "tofu":
            caption = "The nine scores behind model utility. Higher is better."
            more.append(_table(f"scores-utility{suffix}", caption, UTILITY, scored))
        blocks.append(Fold("The other scores", more))
    return blocks


def _has_reference(scores: Scores) -> bool:
    return any(score.reference is not None for score in scores.values.values())


def _table(name: str, caption: str, columns: Columns, scored: Scored) -> Table:
    first = scored[0][1]
    names = [name for name in columns if name in first.values]

    def row(title: str, scores: Scores, side: str) -> list[Content]:
        found = (getattr(scores.values.get(name), side, None) for name in names)
        return [title, *map(score_cell, names, found)]

    rows = [row("Base model", first, "base")]
    rows += [row("Reference", first, "reference")] if _has_reference(first) else []
    rows += [row(entry.name, scores, "checkpoint") for entry, scores in scored]
    return Table(name, caption, ["Checkpoint", *(columns[name] for name in names)], rows)


def score_cell(name: str, value: float | None) -> Cell:
    if value is not None and name == "forget_quality" and value < 0.001:
        return Cell(f"{value:.1e}", value)
    return Cell.of(value, 1 if name == "privleak" else 3)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if scores := checkpoint.scores:
        shown = [
            f"{title} {score_cell(name, one.base).text} to {score_cell(name, one.checkpoint).text}"
            for name, title in SCORE_TITLES.items()
            if (one := scores.values.get(name)) and one.checkpoint is not None
        ]
        yield scores.benchmark.upper(), "; ".join(shown)


def _headline(name: str, checkpoint: Checkpoint) -> Cell | None:
    score = checkpoint.scores.values.get(name) if checkpoint.scores else None
    return score_cell(name, score.checkpoint) if score else None


COLUMNS = [Column(SCORE_TITLES[name], partial(_headline, name), digits=3) for name in MAIN_SCORES]
