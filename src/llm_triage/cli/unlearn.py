"""llm-triage unlearn"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.settings import Reading
from llm_triage.training.options import Training, TrainingRuntime, Tuning, method_name


def run(
    method: str,
    model: str,
    /,
    *,
    out: Path,
    forget: tuple[str, ...] = (),
    facts: tuple[str, ...] = (),
    retain: tuple[str, ...] = (),
    benchmark: str | None = None,
    data_dir: Path | None = None,
    tokenizer: str | None = None,
    tuning: Annotated[Tuning | None, Parameter(name="*", group="Method")] = None,
    training: Annotated[Training | None, Parameter(name="*", group="Training")] = None,
    reading: Annotated[Reading | None, Parameter(name="*", group="Reading")] = None,
    runtime: Annotated[TrainingRuntime | None, Parameter(name="*", group="Runtime")] = None,
) -> None:
    """Run an unlearning method, and print the checkpoint's folder.

    The same command resumes a stopped run, and does nothing to a finished one.

    Example: llm-triage unlearn npo MODEL --forget forget.txt --retain retain.txt --out npo

    Args:
        method: ga, gd, npo, simnpo, dpo, rmu, adaptive-rmu, rsv, atu, obliviate, spul, loku, wga,
            satimp, undial, ce-u, pdu, jensun, repselect, undo, overwrite or fisher-noise.
            Or your own subclass of llm_triage.Method, as MODULE:CLASS or FILE.py:CLASS.
        model: The model to start from: a folder or a hub id.
        out: A new or empty folder for the checkpoint.
        forget: Text to forget, as FILE or NAME=FILE. Repeat it for several topics.
        facts: Facts to forget: a table of prompts or questions, and their answers.
        retain: Text to keep. A topic takes the one with its own name, or else all of them.
        benchmark: wmdp, tofu, muse-books or muse-news, for whichever text is not given.
        data_dir: A local copy of the benchmark's files.
        tokenizer: Where to find the tokenizer, if the model has none.
    """
    method = method_name(method)
    from llm_triage.training.unlearn import unlearn

    sets = [options for options in (tuning, training, reading, runtime) if options]
    given = {k: v for options in sets for k, v in options.model_dump(exclude_unset=True).items()}
    folder = unlearn(
        method,
        model,
        forget=forget or None,
        facts=facts or None,
        retain=retain or None,
        out=out,
        tokenizer=tokenizer,
        benchmark=benchmark,
        data_dir=data_dir,
        **given,
    )
    print(folder)
