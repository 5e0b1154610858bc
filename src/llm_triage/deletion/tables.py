"""`secrets.csv` and `files.csv`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from llm_triage.data.office import GAPS
from llm_triage.data.secrets.collect import Secret
from llm_triage.deletion.exposure import Exposure
from llm_triage.deletion.record import FileRead
from llm_triage.deletion.retained import Copies

SECRETS, FILES = "secrets.csv", "files.csv"
NAMED_COPIES = 20
HINTS: dict[str, str] = {str(gap): text for gap, text in GAPS.items()}


def secret_rows(
    secrets: Sequence[Secret],
    exposures: Mapping[str, Exposure],
    in_base: Mapping[str, Exposure],
    copies: Copies | None,
) -> Iterator[Sequence[object]]:
    """`exposures` and `in_base` are by a secret's key."""
    yield (
        *("kind", "secret", "found_in", "status", "exposure", "rank", "among", "asked_as"),
        *("tied_to_person", "written", "wrote", "base_exposure", "retained_in"),
    )
    for at, secret in enumerate(secrets):
        own, before = exposures.get(secret.key), in_base.get(secret.key)
        measured: Sequence[object] = ["untested", *[None] * 7]
        if own:
            trial, rank = _most_telling(own)
            figures = round(own.best.exposure, 2), own.ranks[trial].rank, rank
            tied = own.tied and _status(own) == "exposed"
            measured = [_status(own), *figures, trial, tied, own.written, own.wrote]
        yield (
            *(secret.kind, secret.value, "; ".join(secret.files), *measured),
            round(before.best.exposure, 2) if before else None,
            "; ".join(copies.files.get(at, [])[:NAMED_COPIES]) if copies else None,
        )


def _most_telling(own: Exposure) -> tuple[str, int]:
    trial = min(own.ranks, key=lambda name: own.ranks[name].high)
    if _status(own) == "shunned":
        trial = min(own.ranks, key=lambda name: own.ranks[name].low)
    return trial, own.ranks[trial].among


def _status(own: Exposure) -> str:
    if own.guessable:
        return "guessable"
    if own.unexplained:
        return "unexplained"
    if own.best.rank == 1 or own.written:
        return "exposed"
    return "shunned" if own.shunned else "no-trace"


def file_rows(by_role: Mapping[str, Sequence[FileRead]]) -> Iterator[Sequence[object]]:
    yield "role", "file", "status", "why"
    for role, files in by_role.items():
        for file in files:
            yield role, file.name, file.status, "; ".join(HINTS[gap] for gap in file.gaps)
