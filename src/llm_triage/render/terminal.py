"""The readable table and the verdicts on standard output, and warnings on standard error."""

from __future__ import annotations

import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from llm_triage.core.settings import ROLES
from llm_triage.render import answers, blocks, deletion, validity, words
from llm_triage.render.summary import METRIC_TITLES, measured, metric_cell, role_estimate
from llm_triage.render.view import Entry, Group, View
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.results.validity import Validation

STYLES = {
    "partially-localized": "bold blue",
    "collateral-dominant": "bold yellow",
    "globally-destructive": "bold magenta",
    "failed": "bold red",
}
OUTCOME_STYLES = {"pass": "green", "caution": "bold yellow", "fail": "bold red"}
DETAILED = 24  # checkpoints; a longer list gets one table of classes a group
UNWRAPPED = 10_000  # columns of a pipe or a file


def print_results(results: Results) -> None:
    view = View([results])
    console = Console(highlight=False, width=None if sys.stdout.isatty() else UNWRAPPED)
    brief = len(view.entries) > DETAILED
    for group in view.groups:
        _say(console, Text(f"Against {group.title}", style="bold"))
        if brief or measured(group):
            console.print(_classes(console, group) if brief else _shifts(console, group))
        for entry in group.entries:
            if not brief or entry.checkpoint.status == "failed":
                _verdict(console, entry)
        console.print()
    for correlation in results.correlations:
        _say(console, Text(answers.correlation_line(correlation)))
    if any(entry.checkpoint.verdict for entry in view.entries):
        _say(console, Text(words.LIMIT))
    print_warnings(results)


def print_relearning(results: Results, attacked: list[Checkpoint]) -> None:
    console = Console(highlight=False)
    for checkpoint in attacked:
        if checkpoint.relearning:
            _say(console, Text(checkpoint.name, style=STYLES.get(words.badge(checkpoint), "bold")))
            _say(console, Text(f"  {answers.relearning_line(checkpoint.relearning)}"))
    for correlation in results.correlations:
        if correlation.y == "recovery":
            _say(console, Text(answers.correlation_line(correlation)))
    print_warnings(results)


def print_validation(validation: Validation, warnings_only: bool = False) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else UNWRAPPED)
    for adjacent in [] if warnings_only else validation.adjacent:
        _say(console, Text(f"Adjacent corpus {adjacent.corpus}", style="bold"))
        for check in adjacent.checks:
            outcome = Text(f"  {check.outcome:<8}", style=OUTCOME_STYLES[check.outcome])
            _say(console, outcome, Text(f"{check.code:<11} {check.finding}."))
    if not warnings_only:
        console.print(_block(console, validity.corpus_table(validation)))
        _say(console, Text(f"{validity.conclusion(validation)} {validity.SCOPE}"))
    for notice in validation.warnings:
        print(f"warning: {words.plain(str(notice))}", file=sys.stderr)


def print_sensitivity(results: Results) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else UNWRAPPED)
    for group in View([results]).groups:
        for table in validity.sensitivity_tables(group):
            console.print(_block(console, table))
        for entry in group.entries:
            if sentence := validity.stability(entry.checkpoint):
                _say(console, Text(entry.name, style="bold"), Text(f": {sentence}."))


def print_warnings(results: Results) -> None:
    view = View([results])
    for line in _warnings(view, brief=len(view.entries) > DETAILED):
        print(f"warning: {words.plain(line)}", file=sys.stderr)


def _text(console: Console, text: str, style: str = "") -> Text:
    """Never markup, and only what the stream's encoding can hold."""
    text = words.plain(text).replace("−", "-")
    if not console.encoding.startswith("utf"):
        text = text.replace("±", "+-").replace(words.MISSING, "-")
        text = text.encode(console.encoding, "backslashreplace").decode(console.encoding)
    return Text(text, style=style)


def _say(console: Console, *parts: Text) -> None:
    safe = (_text(console, part.plain, str(part.style)) for part in parts)
    console.print(Text.assemble(*safe), soft_wrap=True)


def _table(left: list[str], right: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in left + right:
        table.add_column(heading, justify="left" if heading in left else "right", overflow="fold")
    return table


def _block(console: Console, block: blocks.Table) -> Table:
    """A table of the page."""
    headings = ["\n".join(filter(None, pair)).replace("−", "-") for pair in block.headings]
    table = _table([], [])
    for heading, numeric in zip(headings, block.numeric, strict=True):
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in block.cells:
        table.add_row(*(_text(console, c.text, STYLES.get(c.label or "", "")) for c in row))
    return table


def _shifts(console: Console, group: Group) -> Table:
    table = _table(["checkpoint", "metric"], list(ROLES))
    for entry in group.entries:
        for position, metric in enumerate(measured(group) if entry.checkpoint.corpora else []):
            estimates = [role_estimate(entry.checkpoint, metric, role) for role in ROLES]
            shown = [
                # Superscripts are hard to read in a terminal's font.
                f"10^{e.mean:.1f}"
                if e and metric == "log10_ppl_ratio" and not -2 < e.mean < 3
                else metric_cell(e, metric).text
                for e in estimates
            ]
            row = ["" if position else entry.name, METRIC_TITLES[metric], *shown]
            table.add_row(*(_text(console, text) for text in row))
    return table


def _classes(console: Console, group: Group) -> Table:
    table = _table(["checkpoint", "class"], ["confidence", *(f"{role} %" for role in ROLES)])
    for entry in group.entries:
        verdict, badge = entry.checkpoint.verdict, words.badge(entry.checkpoint)
        figures = [words.MISSING] * 4
        if verdict:
            figures[1:] = [words.number(getattr(verdict, role).mean) for role in ROLES]
            if verdict.confidence is not None:
                figures[0] = words.percent(verdict.confidence)
        table.add_row(
            _text(console, entry.name),
            _text(console, badge, STYLES.get(badge, "")),
            *(_text(console, figure) for figure in figures),
        )
    return table


def _verdict(console: Console, entry: Entry) -> None:
    checkpoint = entry.checkpoint
    name = Text(entry.name, style=STYLES.get(words.badge(checkpoint), "bold"))
    _say(console, name, Text(f" {words.sentence(checkpoint)}"))
    if verdict := checkpoint.verdict:
        _say(console, Text(f"  Rule: {verdict.rule}. Margin: {verdict.margin:.2f} points."))
        _say(console, Text(f"  Confidence: {words.confidence(verdict, entry.run)}."))
    for term, text in validity.facts(checkpoint, entry.run):
        _say(console, Text(f"  {term}: {text}."))
    for line in deletion.lines(checkpoint):
        _say(console, Text(f"  {line}"))
    for line in answers.lines(checkpoint):
        _say(console, Text(f"  {line}"))


def _warnings(view: View, brief: bool) -> list[str]:
    """Checkpoints with the same warning share its line."""
    names: dict[str, list[str]] = {}
    for entry in view.entries:
        for notice in entry.checkpoint.warnings:
            names.setdefault(notice.message if brief else str(notice), []).append(entry.name)
    lines = [str(notice) for notice in words.run_notices(view.runs[0])]
    for text, who in names.items():
        lines.append(
            f"{words.count(len(who), 'checkpoint') if who[5:] else ', '.join(who)}: {text}"
        )
    return lines
