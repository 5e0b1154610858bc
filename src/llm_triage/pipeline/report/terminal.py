"""A run's tables and verdicts on standard output, and its warnings on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from llm_triage.core.records import Notice
from llm_triage.core.settings import ROLES
from llm_triage.evidence.registry import KINDS, parts
from llm_triage.pipeline.best import Best, cards
from llm_triage.pipeline.report import warnings
from llm_triage.pipeline.report.main_table import main_table
from llm_triage.pipeline.report.page import has_findings
from llm_triage.pipeline.report.verdicts import card
from llm_triage.render import words
from llm_triage.render.blocks import Block, Card, Content, Heading, Table
from llm_triage.render.page import FILE_NAME
from llm_triage.render.summary import METRIC_TITLES, measured, metric_cell
from llm_triage.render.terminal import print_blocks
from llm_triage.render.view import FEW, Group, View
from llm_triage.results.audit import Results
from llm_triage.verdict.rule import role_estimate

BRIEF = ("Diagnosis", "Try")
"""The lines under a knowledge finding that the short form keeps."""
FURTHER = [name for name in KINDS if name not in ("knowledge", "shifts")]


def print_results(
    results: Results, folder: Path | None = None, details: bool = False, told: Sequence[Notice] = ()
) -> None:
    """The answer, the main table and any further evidence. `details` adds what each rests on."""
    view = View([results])
    few, kinds = len(view.entries) <= FEW, KINDS if details else FURTHER
    blocks = _answers(view.groups, KINDS, details)
    if has_findings(view):
        blocks.append(main_table(view))
    classed = details or not view.is_probed
    for group in view.groups:
        if few and classed and measured(group):
            blocks += [Heading(f"Against {group.title}"), _shifts(group)]
        for entry in group.entries:
            own = card(entry, True, kinds)
            is_failed = entry.checkpoint.status == "failed"
            if is_failed or (few and (own.facts or (classed and entry.checkpoint.corpora))):
                blocks.append(own)
    blocks += [block for terminal in parts("views", "terminal", kinds) for block in terminal(view)]
    if classed and any(entry.checkpoint.verdict for entry in view.entries):
        blocks.append(words.LIMIT)
    print_blocks(blocks)
    print_warnings(results, told)
    if folder:
        print_blocks([f"The whole report: {folder / FILE_NAME}"])


def print_choice(view: View, best: Sequence[Best]) -> None:
    print_blocks([main_table(view), *cards(best), ""])


def print_evidence(results: Results, kinds: Iterable[str], names: Sequence[str] = ()) -> None:
    """What those kinds say, on the checkpoints that `names` chooses."""
    view = View([results])
    for group in view.groups:
        group.entries = [e for e in group.entries if e.checkpoint.name in names or not names]
    print_blocks(_answers([group for group in view.groups if group.entries], kinds, True))
    for entry in (entry for group in view.groups for entry in group.entries):
        if (own := card(entry, True, kinds)).facts:
            print_blocks([own])
    whole = View([results])
    print_blocks(block for show in parts("views", "terminal", kinds) for block in show(whole))


def _answers(groups: Sequence[Group], kinds: Iterable[str], details: bool) -> list[Block]:
    answers = parts("views", "answer", kinds)
    return [
        replace(block, facts=[line for line in block.facts if line[0] in BRIEF])
        if isinstance(block, Card) and not details
        else block
        for group in groups
        for answer in answers
        for block in answer(group)
    ]


def print_warnings(results: Results, told: Sequence[Notice] = ()) -> None:
    """`told` were shown while the command ran."""
    view = View([results])
    lines = [str(notice) for notice in words.run_notices(results) if notice not in told]
    for found in warnings.of_checkpoints(view, brief=len(view.entries) > FEW).values():
        lines += [warnings.line(names, text) for names, text in found]
    for line in lines:
        print(f"warning: {words.plain(line)}", file=sys.stderr)


def _shifts(group: Group) -> Table:
    rows: list[list[Content]] = [
        [
            "" if position else entry.name,
            METRIC_TITLES[metric],
            *(
                metric_cell(role_estimate(entry.checkpoint.corpora, metric, r), metric)
                for r in ROLES
            ),
        ]
        for entry in group.entries
        for position, metric in enumerate(measured(group) if entry.checkpoint.corpora else [])
    ]
    return Table("shifts", "", ["checkpoint", "metric", *ROLES], rows)
