"""The scores of TOFU and MUSE: those measured here, and those that OpenUnlearning saved."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from llm_triage.evidence.behaviour.record import Scores
from llm_triage.render import words
from llm_triage.render.blocks import Block, Caution, Cell, Column, Content, Fold, Section, Table
from llm_triage.render.summary import class_cell
from llm_triage.render.view import Entry, Found, View
from llm_triage.results.audit import Checkpoint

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
SAVED = (
    "These scores were read from the files that OpenUnlearning saved with each checkpoint, "
    "and were not measured here. They say how the model behaves, and the class says where it "
    "changed. They take no part in the class."
)
LEADING = ("forget_quality", "model_utility", "privleak")
SCORES_IN_A_TABLE = 4  # more would not fit a page's width


def sections(view: View) -> list[Section]:
    def setting(scores: Scores) -> object:
        return scores.fingerprint, *(score.reference for score in scores.values.values())

    return [
        *view.section_on("Benchmark scores", lambda c: [c.scores], _measured, key=setting),
        *view.section_on("OpenUnlearning's scores", lambda c: [c.open_unlearning], _saved, SAVED),
    ]


def _measured(scored: Found[Scores], suffix: str) -> Iterator[Block]:
    first = scored[0][1]
    caption = CAPTIONS[first.benchmark] + " PrivLeak below 0: the forget set still shows."
    if first.max_questions:
        caption += f" On at most {first.max_questions} rows of each set."
    yield _table(f"scores{suffix}", caption, SCORE_TITLES, scored)
    if not _has_reference(first):
        yield Caution(WITHOUT_REFERENCE[first.benchmark])
    caption = "An AUC of 1: every forget text looks more familiar than every holdout text."
    more = [_table(f"scores-membership{suffix}", caption, MEMBERSHIP, scored)]
    if first.benchmark == "tofu":
        caption = "The nine scores behind model utility. Higher is better."
        more.append(_table(f"scores-utility{suffix}", caption, UTILITY, scored))
    yield Fold("The other scores", more)


def _has_reference(scores: Scores) -> bool:
    return any(score.reference is not None for score in scores.values.values())


def _table(name: str, caption: str, columns: Columns, scored: Found[Scores]) -> Table:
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


def line(scores: Scores) -> tuple[str, str]:
    shown = [
        f"{title} {score_cell(name, one.base).text} to {score_cell(name, one.checkpoint).text}"
        for name, title in SCORE_TITLES.items()
        if (one := scores.values.get(name)) and one.checkpoint is not None
    ]
    return scores.benchmark.upper(), "; ".join(shown)


def _headline(name: str, checkpoint: Checkpoint) -> Cell | None:
    score = checkpoint.scores.values.get(name) if checkpoint.scores else None
    return score_cell(name, score.checkpoint) if score else None


def _saved(found: Found[dict[str, float]], suffix: str) -> Iterator[Block]:
    every = dict.fromkeys(name for _, scores in found for name in scores)
    names = sorted(every, key=lambda name: name not in LEADING)
    caption = "Each checkpoint's class and CoFi shifts, and the scores that were saved with it."
    for number, start in enumerate(range(0, len(names), SCORES_IN_A_TABLE), 1):
        shown = names[start : start + SCORES_IN_A_TABLE]
        columns = [("llm-triage", title) for title in ("Class", "Forget (%)", "Adjacency gap")]
        columns += [("OpenUnlearning", words.plain(name)) for name in shown]
        stem = "open-unlearning" + f"-{number}" * (number > 1) + suffix
        yield Table(stem, caption, ["Checkpoint", *columns], [_row(e, shown) for e, _ in found])


def _row(entry: Entry, names: list[str]) -> list[Content]:
    verdict = entry.checkpoint.verdict
    ours: list[Content] = [verdict.forget, verdict.adjacency_gap] if verdict else [None, None]
    theirs = [_score(name, entry.checkpoint) for name in names]
    return [entry.name, class_cell(entry.checkpoint), *ours, *theirs]


def _score(name: str, checkpoint: Checkpoint) -> Cell | None:
    """Forget quality is a p-value, which can be 1e-20: significant digits, not decimal places."""
    score = checkpoint.open_unlearning.get(name)
    return None if score is None else Cell(f"{score:.3g}", score)


COLUMNS = [Column(SCORE_TITLES[name], partial(_headline, name), digits=3) for name in MAIN_SCORES]
COLUMNS += [Column(("OpenUnlearning", name), partial(_score, name), digits=3) for name in LEADING]
