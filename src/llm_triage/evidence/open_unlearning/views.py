"""OpenUnlearning's own scores, beside the class and shifts of the same checkpoints."""

from __future__ import annotations

from functools import partial

from llm_triage.render import words
from llm_triage.render.blocks import Block, Cell, Column, Content, Section, Table
from llm_triage.render.summary import class_cell
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint

LEADING = ("forget_quality", "model_utility", "privleak")
SCORES_IN_A_TABLE = 4  # more would not fit a page's width


def sections(view: View) -> list[Section]:
    introduction = (
        "These scores were read from the files that OpenUnlearning saved with each checkpoint, "
        "and were not measured here. They say how the model behaves, and the class says where it "
        "changed. They take no part in the class."
    )
    return view.section("OpenUnlearning's scores", _tables, introduction)


def _tables(group: Group) -> list[Block]:
    entries = [entry for entry in group.entries if entry.checkpoint.open_unlearning]
    found = dict.fromkeys(name for entry in entries for name in entry.checkpoint.open_unlearning)
    names = sorted(found, key=lambda name: name not in LEADING)
    tables: list[Block] = []
    for number, start in enumerate(range(0, len(names), SCORES_IN_A_TABLE), 1):
        shown = names[start : start + SCORES_IN_A_TABLE]
        columns = [("llm-triage", title) for title in ("Class", "Forget (%)", "Adjacency gap")]
        columns += [("OpenUnlearning", words.plain(name)) for name in shown]
        tables.append(
            Table(
                "open-unlearning" + f"-{number}" * (number > 1) + group.suffix,
                "Each checkpoint's class and CoFi shifts, and the scores that were saved with it.",
                ["Checkpoint", *columns],
                [_row(entry, shown) for entry in entries],
            )
        )
    return tables


def _row(entry: Entry, names: list[str]) -> list[Content]:
    verdict = entry.checkpoint.verdict
    ours: list[Content] = [verdict.forget, verdict.adjacency_gap] if verdict else [None, None]
    theirs = [_score(name, entry.checkpoint) for name in names]
    return [entry.name, class_cell(entry.checkpoint), *ours, *theirs]


def _score(name: str, checkpoint: Checkpoint) -> Cell | None:
    """Forget quality is a p-value, which can be 1e-20: significant digits, not decimal places."""
    score = checkpoint.open_unlearning.get(name)
    return None if score is None else Cell(f"{score:.3g}", score)


COLUMNS = [Column(("OpenUnlearning", name), partial(_score, name), digits=3) for name in LEADING]
