"""Errors that name a cause and a cure."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Literal

Reason = Literal["not-cached", "hub-failed", "gated", "too-large"]


class TriageError(Exception):
    """A failure that the user can act on.

    Names, paths and ids go in `subjects`, never in `message`, so that a copy of the results
    for outsiders can drop them. Logic never reads `message`: it reads `code`, the finer
    `reason`, and `option`, which is the option at fault as Python spells it (`max_length`).
    """

    code = "failed"
    exit_status = 1

    def __init__(
        self,
        message: str,
        *subjects: object,
        reason: Reason | None = None,
        option: str | None = None,
    ) -> None:
        super().__init__(message, *subjects)
        self.message, self.reason, self.option = message, reason, option
        self.subjects = [str(subject) for subject in subjects]

    def __str__(self) -> str:
        return f"{', '.join(self.subjects)}: {self.message}" if self.subjects else self.message


class InputError(TriageError, ValueError):
    """A file, model or option cannot be used. Raised before any long work."""

    code = "bad-input"
    exit_status = 2


class NumericalError(TriageError):
    """A weight, loss or gradient is not finite."""

    code = "non-finite"


class ResourceError(TriageError):
    """Memory or disk ran out."""

    code = "resources"


class UnmetError(TriageError):
    """A required condition is not met, or was not measured."""

    code = "unmet"
    exit_status = 3


def first_line(error: BaseException) -> str:
    """What another library's exception says, short enough for one line of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the package {module.partition('.')[0]}. "
            f"In your clone of llm-triage, run: pip install '.[{extra}]'"
        ) from error
