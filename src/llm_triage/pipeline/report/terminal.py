"""A run's tables and verdicts on standard output, and its warnings on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace

from llm_triage.core.settings import ROLES
from llm_triage.evidence.registry import KINDS, parts
from llm_triage.pipeline.best import Best, cards
from llm_triage.pipeline.report import warnings
from llm_triage.pipeline.report.main_table import main_table
from llm_triage.pipeline.report.page import has_findings
from llm_triage.pipeline.report.verdicts import card
from llm_triage.render import words
from llm_triage.render.blocks import Block, Content, Heading, Table
from llm_triage.render.summary import METRIC_TITLES, measured, metric_cell
from llm_triage.render.terminal import print_blocks
from llm_triage.render.view import FEW, Group, View
from llm_triage.results.audit import Results
from llm_triage.verdict.rule import role_estimate


def print_results(results: Results) -> None:
    """The answer and the main table. For a few checkpoints, also what each finding rests on."""
    view = View([results])
    few = len(view.entries) <= FEW
    blocks = _answers(view.groups, KINDS)
    if has_findings(view):
        blocks.append(main_table(view))
    for group in view.groups:
        if few:
            blocks.append(Heading(f"Against {group.title}"))
            blocks += [_shifts(group)] if measured(group) else []
        if shown := [e for e in group.entries if few or e.checkpoint.status == "failed"]:
            blocks += [*(card(entry, expanded=True) for entry in shown), ""]
    blocks += [block for terminal in parts("views", "terminal") for block in terminal(view)]
    if any(entry.checkpoint.verdict for entry in view.entries):
        blocks.append(words.LIMIT)
    print_blocks(blocks)
    print_warnings(results)


def print_choice(view: View, best: Sequence[Best]) -> None:
    print_blocks([main_table(view), *cards(best), ""])


def print_evidence(results: Results, kinds: Iterable[str], names: Sequence[str] = ()) -> None:
    """What those kinds say, on the checkpoints that `names` chooses."""
    view = View([results])
    for group in view.groups:
        group.entries = [e for e in group.entries if e.checkpoint.name in names or not names]
    print_blocks(_answers([group for group in view.groups if group.entries], kinds))
    for entry in (entry for group in view.groups for entry in group.entries):
        summaries = parts("views", "summary", kinds)
        if facts := [line for lines in summaries for line in lines(entry.checkpoint, results)]:
            print_blocks([replace(card(entry, expanded=True), facts=facts)])
    whole = View([results])
    print_blocks(block for show in parts("views", "terminal", kinds) for block in show(whole))


def _answers(groups: Sequence[Group], kinds: Iterable[str]) -> list[Block]:
    answers = parts("views", "answer", kinds)
    blocks = [block for group in groups for answer in answers for block in answer(group)]
    return [*blocks, ""] if blocks else []


def print_warnings(results: Results) -> None:
    view = View([results])
    lines = [str(notice) for notice in words.run_notices(results)]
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
