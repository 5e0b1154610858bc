"""Progress and warnings. They go through the logger `llm_triage`, to standard error."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

Advance = Callable[[float], None]
LOG_EVERY_SECONDS = 15
_shown: ContextVar[Progress | None] = ContextVar("shown", default=None)


def _console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    """One unwrapped line a record, so that a log file can be searched."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        _console().print(level + record.getMessage())


logger = logging.getLogger("llm_triage")
logger.addHandler(_Handler())
logger.setLevel(logger.level or logging.INFO)
logger.propagate = False


@contextmanager
def quietly(quiet: bool) -> Iterator[None]:
    """Show warnings alone for a while: no progress of ours, and no download bars."""
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    with ExitStack() as stack:
        if quiet:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(max(logger.level, logging.WARNING))
        if quiet and not are_progress_bars_disabled():
            stack.callback(enable_progress_bars)
            disable_progress_bars()
        yield


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(label: str, total: float) -> Iterator[Advance]:
    """Yield `advance(amount)`. A terminal gets a bar, and a log file a line now and then."""
    console, quiet = _console(), not logger.isEnabledFor(logging.INFO)
    outer = _shown.get()  # a terminal has one live display, which nested bars share
    bar = outer or Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}"),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=quiet or not console.is_terminal,
    )
    task = bar.add_task(label, total=total, left="")
    start = logged = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, logged
        done, now = min(done + amount, total), time.monotonic()
        if quiet or not done:
            return
        left = f"{duration((now - start) * (total - done) / done)} left"
        bar.update(task, completed=done, left=left)
        if bar.disable and now - logged > LOG_EVERY_SECONDS:
            logged = now
            logger.info(f"{label}: {done / total:.0%}, {left}")

    with ExitStack() as stack:
        if outer is None and not bar.disable:
            stack.enter_context(bar)
            stack.callback(_shown.reset, _shown.set(bar))
        stack.callback(bar.remove_task, task)
        yield advance
