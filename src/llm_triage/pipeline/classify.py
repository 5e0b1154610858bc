"""Classes for shifts that are already measured: a table of them, or an earlier audit's."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from llm_triage.core.files import ensure_writable
from llm_triage.core.records import Notice
from llm_triage.core.settings import Thresholds, flag
from llm_triage.errors import InputError
from llm_triage.evidence.registry import assess
from llm_triage.pipeline.shift_table import read_shifts
from llm_triage.render.words import percent
from llm_triage.results.audit import Base, Results
from llm_triage.results.io import FILE_NAME, read_results, results_path
from llm_triage.verdict.record import Sampling, Verdict

UNKNOWN_PROTOCOL = Notice(
    code="uncalibrated",
    message="The thresholds were set on models of 3B to 32B parameters with the default protocol. "
    "A table does not show whether its shifts were measured that way",
)
CORRECTED = Notice(
    code="confidence-corrected",
    message="The confidence was corrected. The stored one covered other subsets of these corpora, "
    "and this one covers other documents. Where it is now none, the same audit again measures it",
)
FRACTIONS = Notice(
    code="all-small",
    message="No shift in the table is over 1. They were read as percent, so 0.06 is not 6%",
)


def classify_file(source: str | Path, thresholds: Thresholds) -> Results:
    """Of an audit's own thresholds, only those that were set in `thresholds` are replaced."""
    path = results_path(source)
    results = read_results(path) if _is_results(path) else _from_table(path)
    given = thresholds.model_dump(include=thresholds.model_fields_set & {*Thresholds.model_fields})
    changed = {k: v for k, v in given.items() if v != getattr(results.thresholds, k)}
    results.thresholds = results.thresholds.model_copy(update=changed)
    if results.protocol:
        results.protocol = results.protocol.model_copy(update=changed)
    if results.command and changed:
        options = " ".join(f"{flag(key)} {value}" for key, value in changed.items())
        results.command += f"\nllm-triage classify {FILE_NAME} {options}"
    if not any(x.cofi for c in results.checkpoints if c.status == "ok" for x in c.corpora):
        raise InputError("holds no CoFi shift. Run the audit with cofi in --metrics", path)
    before = [(c, c.verdict) for c in results.checkpoints]
    corrected = _add_sampling(results)
    assess(results)
    if corrected:
        changes = [
            f"{c.name}: {_sure(old)} to {_sure(c.verdict)}"
            for c, old in before
            if old and c.verdict
        ]
        results.warnings.append(CORRECTED.model_copy(update={"subjects": changes}))
    return results


def _add_sampling(results: Results) -> bool:
    """To a run of release 1, from its counts. Says whether there was anything to add."""
    infos = {(info.role, info.name): info for info in results.corpora}
    owners = [*results.checkpoints, *filter(None, [results.reference])]
    lacking = [c for owner in owners for c in owner.corpora if not c.sampling] if infos else []
    for corpus in lacking:
        info = infos[corpus.role, corpus.name]
        tokens = info.tokens / (info.samples * info.subsets)
        share = min(1, info.samples / info.documents)
        corpus.sampling = Sampling(samples=info.samples, tokens=tokens, share=share)
    return bool(lacking)


def _sure(verdict: Verdict) -> str:
    return "none" if verdict.confidence is None else percent(verdict.confidence)


def check_destination(results: Results, source: str | Path, folder: Path) -> None:
    """Refuse to replace the input, or measurements that are not these."""
    ensure_writable(folder)
    target = folder / FILE_NAME
    if not target.exists():
        return
    with suppress(InputError):
        there = read_results(target)
        same = [c.corpora for c in there.checkpoints] == [c.corpora for c in results.checkpoints]
        if (same or there.protocol is None) and not target.samefile(results_path(source)):
            return
    raise InputError("holds results that would be lost. Give --out another folder", folder)


def _is_results(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        start = file.read(1 << 20)
        opens = start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
        return opens and (b'"schema_version"' in start or b'"checkpoints"' in start)
    return False


def _from_table(path: Path) -> Results:
    checkpoints, notices = read_shifts(path)
    shifts = [corpus.cofi.mean for c in checkpoints for corpus in c.corpora if corpus.cofi]
    return Results(
        base=Base(source="the base model"),
        warnings=[UNKNOWN_PROTOCOL, *notices, *([FRACTIONS] if 0 < max(shifts) <= 1 else [])],
        checkpoints=checkpoints,
    )
