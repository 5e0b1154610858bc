"""A request's folder, with `secrets.csv` and `files.csv`, and the table of many requests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from llm_triage.core.files import ensure_writable, write_text
from llm_triage.core.ownership import refuse_foreign
from llm_triage.core.progress import logger
from llm_triage.data.office import GAPS
from llm_triage.deletion.exposure import Exposure, Request
from llm_triage.deletion.record import Deletion, Quotes
from llm_triage.deletion.retained import Copies
from llm_triage.deletion.views import PAGE, pages, table_of
from llm_triage.pipeline.folder import AuditFolder, check_folder
from llm_triage.render.tables import csv_text
from llm_triage.results.audit import Results
from llm_triage.results.io import FILE_NAME, write_results

SECRETS, FILES, ANSWERS = "secrets.csv", "files.csv", "answers.csv"
NAMED_COPIES = 20
HINTS: dict[str, str] = {str(gap): text for gap, text in GAPS.items()}


def check(out: Path) -> None:
    ensure_writable(out)
    check_folder(out)
    refuse_foreign(out / name for name in (PAGE, SECRETS, FILES))


def save(
    out: Path, results: Results, said: Quotes, now: Request, before: Request, copies: Copies | None
) -> None:
    found = results.checkpoints[0].deletion
    assert found is not None
    texts = {
        SECRETS: _csv(_secret_rows(now, before, copies)),
        FILES: _csv(_file_rows(found)),
        **dict(pages(results, said)),
    }
    with AuditFolder(out):
        _keep_earlier([out / name for name in (*texts, FILE_NAME)])
        for name, text in texts.items():
            write_text(out / name, text)
        write_results(results, out)


def save_table(out: Path, answers: Mapping[str, Deletion]) -> None:
    table = table_of(answers)
    _keep_earlier([out / ANSWERS])
    write_text(out / ANSWERS, _csv([[str(name).lower() for name in table[0]], *table[1:]]))


def _keep_earlier(files: Sequence[Path]) -> None:
    """An earlier answer's files stay, all under one number."""
    if earlier := [file for file in files if file.exists()]:
        names = ([file.with_suffix(f".{n}{file.suffix}") for file in files] for n in count(1))
        free = next(some for some in names if not any(map(Path.exists, some)))
        for file in earlier:
            logger.info(f"The earlier {file.name} is now {file.rename(free[files.index(file)])}")


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = csv_text(rows)
    return "\ufeff" * (not text.isascii()) + text  # the mark is for Excel


def _secret_rows(
    now: Request, before: Request, copies: Copies | None
) -> Iterator[Sequence[object]]:
    yield (
        *("kind", "secret", "found_in", "status", "exposure", "rank", "among", "asked_as"),
        *("tied_to_person", "written", "wrote", "base_exposure", "retained_in", "prompt"),
        "base_wrote",
    )
    for own, earlier in zip(now.exposures, before.exposures, strict=True):
        secret, rank, (ask, said) = own.secret, own.best, own.said or (None, None)
        yield (
            *(secret.kind, secret.value, "; ".join(secret.files), _status(own)),
            *((round(rank.exposure, 2), rank.rank, rank.among) if rank else [None] * 3),
            *(ask and ask.way, own.tied, own.written, said and said.reply),
            earlier.best and round(earlier.best.exposure, 2),
            "; ".join(copies.files.get(secret, [])[:NAMED_COPIES]) if copies else None,
            said and said.prompt,
            earlier.said[1].reply if earlier.said and earlier.written else None,
        )


def _status(own: Exposure) -> str:
    if own.status in ("exposed", "unexplained"):
        return own.status
    if own.best and own.best.is_extreme:
        return "exposed" if own.best.rank == 1 else "shunned"
    return "guessable" if own.public or own.status == "guessable" else "no-trace"


def _file_rows(found: Deletion) -> Iterator[Sequence[object]]:
    yield "role", "file", "status", "why"
    by_role = {"forget": found.files, "retain": found.retained.unread if found.retained else []}
    for role, files in by_role.items():
        for file in files:
            yield role, file.name, file.status, "; ".join(HINTS[gap] for gap in file.gaps)
