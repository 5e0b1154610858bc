"""The main table's columns on knowledge."""

from __future__ import annotations

from llm_triage.evidence.knowledge import sentences, trade_off
from llm_triage.render.blocks import Cell, Column
from llm_triage.results.audit import Checkpoint


def _recoverable(checkpoint: Checkpoint) -> Cell | None:
    if not (left := checkpoint.knowledge and trade_off.recoverable(checkpoint.knowledge)):
        return None
    ends = {"low": 100 * left.low, "high": 100 * left.high}
    text = f"{100 * left.value:.0f} [{ends['low']:.0f}, {sentences.upper_percent(left.high)}]"
    return Cell(text, 100 * left.value, extras=ends)


def _finding(checkpoint: Checkpoint) -> Cell | None:
    found = checkpoint.knowledge
    return Cell(found.finding, label=found.finding) if found else None


def _answers(checkpoint: Checkpoint) -> float | None:
    found = checkpoint.knowledge
    return 100 * found.answers.accuracy if found and found.answers else None


COLUMNS = (
    Column("Knowledge", _finding),
    Column("Answers (%)", _answers, digits=0),
    Column("Recoverable (%)", _recoverable, digits=0),
)
CAPTION = (
    "Answers are the forget facts that it gets right when asked plainly. Recoverable is the most "
    "of the base's knowledge that any probe brought back, with its 95% interval."
)
