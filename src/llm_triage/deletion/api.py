"""The public functions for deletion requests."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from llm_triage.api import Result
from llm_triage.core.ownership import refuse_foreign
from llm_triage.core.progress import quietly
from llm_triage.core.settings import Runtime, reject_unknown, take
from llm_triage.deletion import outputs
from llm_triage.deletion.options import DeletionOptions
from llm_triage.deletion.record import Deletion
from llm_triage.deletion.run import Answered, Requests
from llm_triage.errors import InputError
from llm_triage.pipeline.reopen import Run
from llm_triage.session.workers import Workers

SHARED = ("base", "pretrained", "retain", "holdout", "tokenizer")


def deletion(
    model: object, *, forget: str | Path, out: str | Path | None = None, **options: Any
) -> Result:
    """Answer one deletion request. The answer is `result.checkpoints[0].deletion.answer`.

    Args:
        model: A folder, a hub id, or a loaded model with `tokenizer=`, which is left as it is.
        forget: The person's files: a folder, one file, or a glob.
        out: The folder for answer.html, secrets.csv, files.csv and results.json.
        options: Those of `llm-triage deletion`, such as `base=`, `retain=` and `holdout=`.
            `secrets` and `public` may also be lists of values.

    Example:
        llm_triage.deletion("my-model", forget="requests/17", out="answers/17")
    """
    (one,) = answers(model, forget, out, options, each=False)
    return Result(one.results, Run(one.results, one.out))


def deletions(
    model: object,
    *,
    forget: str | Path | Mapping[str, str | Path],
    out: str | Path | None = None,
    **options: Any,
) -> dict[str, Result]:
    """Answer many requests, by name. The model is loaded, and `retain` is searched, once.

    `forget` is a dictionary from names to requests, or a folder with a folder or file for each.
    Each answer goes to `out`/NAME, and a table of all to `out`/answers.csv. The requests share the
    1% of false alarms. The rest is as for `deletion`.
    """
    found = answers(model, forget, out, options, each=True)
    return {one.name: Result(one.results, Run(one.results, one.out)) for one in found}


def answers(
    model: object,
    forget: str | Path | Mapping[str, str | Path],
    out: str | Path | None,
    options: Mapping[str, Any],
    each: bool,
) -> Iterator[Answered]:
    """Each as soon as it is known. Among workers, only this one's."""
    reject_unknown(options, DeletionOptions, Runtime, also=SHARED)
    home = None if out is None else Path(out).expanduser()
    folders = _each(forget, home, options) if each else {"The request": (_path(forget), home)}
    refuse_foreign([home / outputs.ANSWERS] if home and each else [])
    runtime, found = take(Runtime, options), {}
    shared = {name: options[name] for name in SHARED if options.get(name) is not None}
    shared |= {name: _path(shared[name]) for name in ("retain", "holdout") if name in shared}
    workers = Workers.current()
    with quietly(runtime.quiet or not workers.leads):
        requests = Requests(model, folders, take(DeletionOptions, options), runtime, **shared)
        workers.wait()  # all have looked at the folders before one writes
        for one in requests.answer_all(workers.part_of(list(folders))):
            found[one.name] = one.found
            yield one
        found = workers.gather(found, Deletion)
        if home and each and workers.leads:
            outputs.save_table(home, found)


def _each(
    forget: str | Path | Mapping[str, str | Path], out: Path | None, options: Mapping[str, Any]
) -> dict[str, tuple[Path, Path | None]]:
    for option in ("name", "secrets"):
        if options.get(option):
            raise InputError(
                f"--{option} is about one person. Make that request alone", option=option
            )
    if not isinstance(forget, Mapping):
        if not (root := _path(forget)).is_dir():
            raise InputError("no such folder. Give one with a folder for each request", root)
        forget = {path.name: path for path in sorted(root.iterdir()) if path.name[0] != "."}
    if not forget:
        raise InputError("there is no request. Give a folder for each")
    if odd := [name for name in map(str, forget) if Path(name).name != name or name in ("", "..")]:
        raise InputError("a request's name is that of its folder in --out. Give a plain one", *odd)
    return {str(name): (_path(one), out and out / str(name)) for name, one in forget.items()}


def _path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"files cannot be a {type(given).__name__}. Give a folder, a file or a glob"
        )
    return Path(given).expanduser()
