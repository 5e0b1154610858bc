"""The command line. A command is the function `run` of the module with its name."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter
from cyclopts.help import DefaultFormatter

from llm_triage.cli.pipes import discard, outlasting_readers
from llm_triage.errors import InputError, TriageError, first_line
from llm_triage.version import __version__

COMMANDS = {
    "demo": "Tell a model that hides facts from one that never had them.",
    "audit": "Say where checkpoints changed, and whether their knowledge is only hidden.",
    "deletion": "Say whether a model still holds one person's data, on one page.",
    "remove": "Remove facts from a model, until the audit no longer finds them.",
    "measure": "Add evidence to a finished run.",
    "classify": "Class shifts that were measured elsewhere.",
    "report": "Join runs into one page, export them, and choose a checkpoint.",
    "check": "Hold a run to conditions, for a release pipeline.",
    "relearn": "Attack a run's checkpoints, and see how much comes back.",
    "validate": "Check that the adjacent corpus is adjacent.",
    "sensitivity": "See whether a run's classes hold under other settings.",
    "ground-truth": "Count how often each measure is wrong, on models of known truth.",
    "corpus": "Show how a file is read.",
    "finetune": "Teach a model a corpus.",
    "unlearn": "Run an unlearning method.",
    "study": "Run a grid of models and methods from one file.",
    "fetch": "Download what a command needs, for a machine with no network.",
    "cache": "List or clear saved work.",
}
HELP = """Audit LLM unlearning. Add --debug to any command for tracebacks.

Example: llm-triage audit BASE CHECKPOINT --benchmark tofu --out runs/a
"""


_COMMON = "--facts --effort --require --dry-run --device"
EVERYDAY = {
    "audit": f"--out --forget --adjacent --generic --benchmark --knowledge --quick {_COMMON}",
    "measure": f"--checkpoint {_COMMON}",
}
"""The flags that --help shows. --help-all shows the rest."""


def _everyday_help(command: str) -> Any:
    from llm_triage.core.settings import flag
    from llm_triage.evidence.registry import FLAGS

    shown = {*EVERYDAY[command].split(), *map(flag, FLAGS if command == "measure" else [])}

    def show(console: Any, options: Any, panel: Any) -> None:
        panel.entries = [e for e in panel.entries if e.positional_label or shown & {*e.names}]
        DefaultFormatter()(console, options, panel)

    return show


def build_app(chosen: str | None = None, all_options: bool = False) -> App:
    """A summary spares importing a command. The `chosen` one shows its whole docstring."""
    app = App(
        name="llm-triage",
        help=HELP,
        help_formatter=_everyday_help(chosen) if chosen in EVERYDAY and not all_options else None,
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative_iterable=(), negative_none=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        shown = None if name == chosen else summary
        module = name.replace("-", "_")
        app.command(f"{__name__}.{module}:run", name=name, help=shown, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        _spare_the_collector()
    debug = "--debug" in words
    if not debug:  # our own checks report what these libraries would warn about
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("DATASETS_VERBOSITY", "error")
    words = [word for word in words if word != "--debug"]
    if words[:1] == ["corpus"]:  # it only prints, so it stops when its reader does
        return _status(words, debug)
    with outlasting_readers():
        return _status(words, debug)


def _spare_the_collector() -> None:
    """torch and transformers make a million lasting objects, and each full collection visits all.

    Those during the imports and at the exit take a third of a short command.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 500)
    atexit.register(gc.freeze)


def _status(words: list[str], debug: bool) -> int:
    try:
        return _run(words)
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        return 130
    except Exception as error:
        if isinstance(error, BrokenPipeError) and words[:1] == ["corpus"]:
            discard(sys.stdout)
            return 0
        if debug:
            raise
        if isinstance(error, TriageError):
            print(f"error: {error}", file=sys.stderr)
            return error.exit_status
        cause = f"{type(error).__name__}: {first_line(error)}"
        print(f"error: {cause}. Add --debug for the traceback", file=sys.stderr)
        return 1


def _run(words: list[str]) -> int:
    try:
        app = build_app(words[0] if words else None, "--help-all" in words)
        words = ["--help" if word == "--help-all" else word for word in words]
        return int(app(words, exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        from pydantic import ValidationError

        from llm_triage.core.settings import explain

        if isinstance(error.__cause__, ValidationError):
            raise explain(error.__cause__) from error
        raise InputError(" ".join(str(error).split()) + " See --help") from error
