"""`llm-triage fetch`."""

from __future__ import annotations

from typing import Annotated, Any

from cyclopts import Parameter

from llm_triage.cli import COMMANDS, build_app
from llm_triage.cli.evidence import keywords_of
from llm_triage.core.settings import Loading, Options, suggestion, take
from llm_triage.errors import InputError

WITHOUT_DOWNLOADS = ("cache", "check", "classify", "fetch", "report")


def run(*command: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> int:
    """Download every model and data set that a command needs, without running it.

    They go to the hub cache ($HF_HOME). With a copy of that, the command runs with --offline.

    Example: llm-triage fetch audit BASE CHECKPOINT --benchmark tofu

    Args:
        command: The command as you would run it: any that loads a model, with its arguments.
            Its --offline is ignored, and its --json prints JSON.
    """
    known = [name for name in COMMANDS if name not in WITHOUT_DOWNLOADS]
    if not command or command[0] not in known:
        cure = suggestion(command[0] if command else "", known)
        raise InputError(
            f"fetch takes a whole command, as in `llm-triage fetch audit BASE ...`. {cure}"
        )
    words = [word for word in command if word != "--json"]
    options = _options(words)

    from llm_triage.pipeline.fetch import needs_of, stage
    from llm_triage.studies.needs import study_needs

    if words[0] == "study":
        needs, loading = study_needs(options["file"], options)
    else:
        needs, loading = needs_of(words[0], options), take(Loading, options)
    staging = stage(needs, loading)
    print(staging.model_dump_json(indent=1) if "--json" in command else staging)
    return InputError.exit_status if staging.missing else 0


def _options(words: list[str]) -> dict[str, Any]:
    """The command's arguments, as its own parser reads them, with option sets spread out."""
    if words[0] in ("unlearn", "finetune", "deletion", "ground-truth") and not any(
        w.startswith("--out") for w in words
    ):
        words = [*words, "--out", "."]  # they insist on one, and nothing is written
    _, bound, _ = build_app().parse_args(words, exit_on_error=False, print_error=False)
    bound.apply_defaults()
    options: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        if name == "evidence":  # a kind's option asks for the kind, so its default must not count
            options |= keywords_of(value)
        else:
            options |= dict(value) if isinstance(value, Options) else {name: value}
    return options
