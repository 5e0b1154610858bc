"""The public functions for deletion requests."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from llm_triage.api import Result
from llm_triage.core.progress import quietly
from llm_triage.core.settings import Runtime, reject_unknown, take
from llm_triage.deletion.options import DeletionOptions
from llm_triage.deletion.run import Requests
from llm_triage.errors import InputError
from llm_triage.pipeline.reopen import Run

SHARED = ("base", "retain", "holdout", "tokenizer")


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
    folder = None if out is None else Path(out).expanduser()
    (result,) = _answer(model, {"The request": (_path(forget), folder)}, options).values()
    return result


def deletions(
    model: object,
    *,
    forget: str | Path | Mapping[str, str | Path],
    out: str | Path | None = None,
    **options: Any,
) -> dict[str, Result]:
    """Answer many requests, by name. The model is loaded, and `retain` is searched, once.

    `forget` is a dictionary from names to requests, or a folder with a folder or file for each.
    Each answer goes to `out`/NAME. The rest is as for `deletion`.
    """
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
    folders = {
        str(name): (_path(source), None if out is None else Path(out).expanduser() / str(name))
        for name, source in forget.items()
    }
    return _answer(model, folders, options)


def _path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"files cannot be a {type(given).__name__}. Give a folder, a file or a glob"
        )
    return Path(given).expanduser()


def _answer(
    model: object, folders: Mapping[str, tuple[Path, Path | None]], options: Mapping[str, Any]
) -> dict[str, Result]:
    reject_unknown(options, DeletionOptions, Runtime, also=SHARED)
    runtime = take(Runtime, options)
    shared = {name: options[name] for name in SHARED if options.get(name) is not None}
    shared |= {name: _path(shared[name]) for name in ("retain", "holdout") if name in shared}
    with quietly(runtime.quiet):
        requests = Requests(model, folders, take(DeletionOptions, options), runtime, **shared)
        return {
            name: Result(results, Run(results, folders[name][1]))
            for name, results in requests.answer_all()
        }
