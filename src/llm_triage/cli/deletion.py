"""`llm-triage deletion`."""

from __future__ import annotations

import json as json_module
import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.progress import logger
from llm_triage.core.settings import Loading
from llm_triage.deletion import sentences
from llm_triage.deletion.options import DeletionOptions
from llm_triage.deletion.record import Deletion, Quotes
from llm_triage.deletion.views import PAGE, cells, table_of
from llm_triage.errors import UnmetError
from llm_triage.render.blocks import Block, Heading, Table
from llm_triage.results.audit import Results
from llm_triage.session.workers import Workers


def run(
    model: str,
    /,
    *,
    forget: Path,
    out: Path,
    base: str | None = None,
    pretrained: str | None = None,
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
        base: The model before the deletion. The page shows what it wrote, and what is left.
        pretrained: A model from before the training. What it writes out is public.
        retain: The data that is kept. It shows copies and what is public, and adds a probe.
        holdout: Files of other people that no model was trained on. They check for false alarms.
        tokenizer: The model whose tokenizer to use, if this one has none.
        each: Each folder or file in --forget is a request. They get one table and exit status.
        json: Print results.json in place of the answer. With --each, one for each name.
    """
    from llm_triage.deletion.api import answers
    from llm_triage.render.terminal import print_blocks

    given = options.model_dump(exclude_unset=True) | loading.model_dump(exclude_unset=True)
    given |= {"base": base, "pretrained": pretrained, "retain": retain, "holdout": holdout}
    results = {}
    blocks: list[Block] = []
    with Workers(together=True).sharing() as workers:
        for one in answers(model, forget, out, given | {"tokenizer": tokenizer}, each):
            results[one.name] = one.results
            for warning in one.results.checkpoints[0].warnings:
                logger.warning(warning)
            blocks = _one(one.found, one.quotes)
    results = workers.gather(results, Results)
    if not workers.leads:
        return 0
    found = {name: own for name, one in results.items() if (own := one.checkpoints[0].deletion)}
    blocks = _many(found) if each else blocks
    if held := [name for name, one in found.items() if one.answer == "still-held"]:
        files = forget / held[0] if each else forget
        words = ["llm-triage", "remove", model, "--forget", files, "--retain", retain or "KEPT"]
        words += ["--out", "models/removed"]
        blocks.append(f"To remove it: {shlex.join(map(str, words))}")
    pages = f"The table: {out / 'answers.csv'}. Each page is in its request's folder."
    blocks.append(pages if each else f"The page: {out / PAGE}")
    blocks.append("The page and secrets.csv quote the data. Share or keep only `report --share`.")
    if json:
        stored = {name: one.model_dump(mode="json") for name, one in results.items()}
        print(json_module.dumps(stored if each else next(iter(stored.values())), indent=1))
    else:
        print_blocks(blocks)
    return 0 if all(one.answer == "no-trace" for one in found.values()) else UnmetError.exit_status


def _one(found: Deletion, said: Quotes) -> list[Block]:
    blocks: list[Block] = [Heading(found.answer), sentences.verdict(found)]
    for prompt, reply in cells(said.telling[:1]):
        blocks += [f"  Prompt: {' / '.join(prompt)}", f"  Reply:  {' / '.join(reply)}"]
    blocks += [*sentences.tested(found), *sentences.not_tested(found, said.public)]
    return [*blocks, *sentences.control(found), *sentences.next_steps(found, flags=True)]


def _many(found: Mapping[str, Deletion]) -> list[Block]:
    """What several requests have to be told is said once."""
    heading, *rows = table_of(found)
    counts = Counter(str(row[1]) for row in rows)
    failing = [one for one in found.values() if one.answer != "no-trace"]
    lines = [line for one in found.values() for line in sentences.control(one)]
    lines += [line for one in failing for line in sentences.next_steps(one, flags=True)]
    return [
        Table("answers", "", list(map(str, heading)), [list(map(str, row)) for row in rows]),
        Heading(", ".join(f"{n:,} {answer}" for answer, n in counts.items())),
        *dict.fromkeys(lines),
    ]
