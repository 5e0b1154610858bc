"""`llm-triage deletion`."""

from __future__ import annotations

import json as json_module
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.progress import logger
from llm_triage.core.settings import Loading
from llm_triage.deletion import sentences
from llm_triage.deletion.options import DeletionOptions
from llm_triage.errors import UnmetError
from llm_triage.render.blocks import Block, Heading


def run(
    model: str,
    /,
    *,
    forget: Path,
    out: Path,
    base: str | None = None,
    retain: Path | None = None,
    holdout: Path | None = None,
    tokenizer: str | None = None,
    each: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
    options: Annotated[DeletionOptions, Parameter(name="*", group="The test")] = DeletionOptions(),
    loading: Annotated[Loading, Parameter(name="*", group="Runtime")] = Loading(),
) -> int:
    """Say whether a model still holds one person's data: still-held, no-trace or cannot-tell.

    The exit status is 0 for no-trace, and 3 for the other two.

    Example: llm-triage deletion models/production --forget requests/17 --out answers/17

    Args:
        model: A folder, a hub id or an adapter.
        forget: The person's files: text, tables, PDF, Word, Excel, e-mail, HTML, or zips of them.
        out: The folder for answer.html, secrets.csv, files.csv and results.json.
        base: The model before the deletion. It shows that the test can see the data.
        retain: The data that is kept. It is searched for copies, and adds a probe.
        holdout: Files of other people that no model was trained on. They check for false alarms.
        tokenizer: The model whose tokenizer to use, if this one has none.
        each: Each folder or file in --forget is a request, and gets a folder in --out.
        json: Print results.json in place of the answer. With --each, one for each name.
    """
    from llm_triage.deletion.api import deletion, deletions
    from llm_triage.render.terminal import print_blocks

    given = options.model_dump(exclude_unset=True) | loading.model_dump(exclude_unset=True)
    given |= {"base": base, "retain": retain, "holdout": holdout, "tokenizer": tokenizer}
    if each:
        results = deletions(model, forget=forget, out=out, **given)
    else:
        results = {"": deletion(model, forget=forget, out=out, **given)}
    blocks: list[Block] = []
    passed = True
    for name, result in results.items():
        (checkpoint,) = result.checkpoints
        found = checkpoint.deletion
        assert found is not None
        passed &= found.answer == "no-trace"
        for warning in checkpoint.warnings:
            logger.warning(warning)
        blocks += [Heading(f"{name}: " * each + found.answer), sentences.verdict(found)]
        blocks += [] if each else [*sentences.tested(found), *sentences.not_tested(found)]
        blocks += [*sentences.next_steps(found)][:-1]
        blocks.append(f"The page: {out / name / 'answer.html'}")
    if json:
        stored = {name: result.to_dict() for name, result in results.items()}
        print(json_module.dumps(stored if each else stored[""], indent=1))
    else:
        print_blocks(blocks)
    return 0 if passed else UnmetError.exit_status
