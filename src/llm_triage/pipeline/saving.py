"""What a run leaves in its folder."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from llm_triage.core.progress import logger
from llm_triage.errors import InputError
from llm_triage.render.page import write_page
from llm_triage.results.audit import Results
from llm_triage.results.io import FILE_NAME, read_results, write_results


def save_run(results: Results, folder: Path) -> None:
    """`results.json` first: the page can be made again from it."""
    write_results(results, folder)
    write_page([results], folder)


@contextmanager
def replacing(folder: Path | None, speaks: bool) -> Iterator[Callable[[Results], None]]:
    """Yield `save`. Earlier results in the folder stay beside the new ones, if they differ."""
    if folder is None:
        yield lambda results: None
        return
    path = folder / FILE_NAME
    copy = next(p for n in count(1) if not (p := folder / f"results.{n}.json").exists())
    if path.exists():
        shutil.copy2(path, copy)
    yield lambda results: save_run(results, folder)
    with suppress(InputError):  # there is no copy, or it is not ours to read and so not to remove
        if _findings(copy) == _findings(path):
            copy.unlink()
    if speaks and copy.exists():
        logger.info(f"The folder's earlier results are now in {copy}")


def _findings(path: Path) -> dict[str, object]:
    return read_results(path).model_dump(exclude={"environment", "work", "command"})
