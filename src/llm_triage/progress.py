"""Progress and warnings, on standard error."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

Advance = Callable[[float], None]
LOG_EVERY_SECONDS = 15


def _console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    _console().print(message)


@contextmanager
def hub_bars(hidden: bool) -> Iterator[None]:
    """Hide the hub's download bars for a while, and leave them as they were."""
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    if hiding := hidden and not are_progress_bars_disabled():
        disable_progress_bars()
    try:
        yield
    finally:
        if hiding:
            enable_progress_bars()


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(label: str, total: float, quiet: bool = False) -> Iterator[Advance]:
    """Yield `advance(amount)`. A terminal gets a bar, and a log file a line now and then."""
    console = _console()
    bar = Progress(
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
            console.print(f"{label}: {done / total:.0%}, {left}")

    if bar.disable:
        yield advance
    else:
        with bar:
            yield advance
