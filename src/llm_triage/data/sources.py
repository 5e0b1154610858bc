"""The documents of a file, a folder, a glob or a saved data set."""

from __future__ import annotations

import glob
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median

from llm_triage.core import limits
from llm_triage.core.ownership import LOCK, OUTPUT_FOLDERS, is_ours
from llm_triage.core.settings import Reading, suggestion
from llm_triage.data import office
from llm_triage.data.cells import key
from llm_triage.data.columns import KNOWN, Entry, entries
from llm_triage.data.corpus import Document
from llm_triage.data.rows import DATA_SUFFIXES, open_file, sheet_rows, suffix
from llm_triage.data.streams import Log, TextFile
from llm_triage.errors import InputError

ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|dataset_infos?\.json|thumbs\.db|desktop\.ini|~\$.*|.*~", re.I
)
SAVED_FILES = (("dataset_dict.json",), ("state.json", "dataset_info.json"))
SAVED_BESIDE = re.compile(r"(dataset_dict|dataset_info|state)\.json|cache-\w+\.arrow")
MODEL_FILES = ("config.json", "adapter_config.json", "tokenizer_config.json")


def numbered(found: Iterable[Entry], prefix: str = "") -> Iterator[Document]:
    """Documents with their own id, else their position."""
    for position, (own_id, text, turns) in enumerate(found):
        limits.DOCUMENT.check(len(text), f"document {prefix}{position}")
        yield Document(f"{prefix}{own_id or position}", text, turns)


def read_path(path: Path, reading: Reading, log: Log) -> Iterator[Document]:
    if os.path.isdir(path):  # noqa: PTH112 - Path's own raises on a name that is too long
        if _is_saved_dataset(path):
            return read_shards(files_at(path, log), reading, log)
        return _read_many(_chosen([path], [], log), path, reading, log)
    if os.path.exists(path):  # noqa: PTH110
        return read_shards([path], reading, log)
    files = files_at(path, log)
    root = Path(os.path.commonpath([match.parent for match in expand(path)]))
    return _read_many(files, root, reading, log, lone=len(files) == 1)


def files_at(path: Path, log: Log) -> list[Path]:
    """The data files that a file, folder, glob or saved data set stands for."""
    matches = [path] if os.path.exists(path) else expand(path)  # noqa: PTH110
    if not matches:
        raise missing(path)
    if matches == [path] and _is_saved_dataset(path):
        shards = _saved_dataset(path)
        for file in sorted(set(path.absolute().rglob("*")) - set(shards)):
            if file.is_file() and not SAVED_BESIDE.fullmatch(file.name):
                log.leave_out("files-skipped", file)
        return shards
    with_hidden = glob.glob(str(path), recursive=True, include_hidden=True)  # noqa: PTH207
    hidden = set() if matches == [path] else {*map(Path, with_hidden)} - {*matches}
    return list(dict.fromkeys(_chosen(matches, sorted(hidden), log)))


def expand(pattern: Path) -> list[Path]:
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def read_shards(files: Sequence[Path], reading: Reading, log: Log) -> Iterator[Document]:
    """Files that are parts of one table, so positions run on."""
    if len(files) == 1 and files[0].is_file() and office.is_office(files[0]):
        return _read_office(files[0], files[0].name, reading, log, lone=True)
    split = reading.split or "line"
    return numbered(entry for file in files for entry in _entries(file, split, reading, log))


def _read_many(
    files: Sequence[Path], root: Path, reading: Reading, log: Log, lone: bool = False
) -> Iterator[Document]:
    """Ids tell the file: `a.txt` for a whole one, and `b.csv:3` for a row."""
    log.note("1 file" if len(files) == 1 else f"{len(files):,} files")
    split = reading.split or ("line" if lone else "file")
    words = set(re.findall("[a-z]+", " ".join(str(f.relative_to(root)) for f in files).lower()))
    if "forget" in words and words & {"retain", "holdout"}:
        message = "One corpus takes in files named for different roles. Give each role its own"
        log.warn("mixed-roles", message, root)
    for file in files:
        name = file.relative_to(root).as_posix()
        if file.is_file() and office.is_office(file):
            yield from _read_office(file, name, reading, log)
        else:
            yield from _read_named(file, name, split, reading, log)


def _read_named(
    file: Path, name: str, split: str, reading: Reading, log: Log
) -> Iterator[Document]:
    opened = open_file(file, reading.encoding, _known(reading), log)
    if not isinstance(opened, TextFile):
        yield from numbered(entries(opened, reading.columns, file, log), f"{name}:")
    elif split == "file":
        yield from (Document(name, text) for _, text, _ in _texts(opened, split, reading, log))
    else:
        yield from numbered(_texts(opened, split, reading, log), f"{name}:")


def _read_office(
    file: Path, name: str, reading: Reading, log: Log, lone: bool = False
) -> Iterator[Document]:
    """What cannot be read is left out and named. A `lone` file that gives nothing is an error."""
    if (rows := sheet_rows(file, _known(reading), log)) is not None:
        yield from numbered(entries(rows, reading.columns, file, log), "" if lone else f"{name}:")
        return
    log.note("text extracted from documents")
    split, count, gaps = reading.split or "file", 0, []
    for found in office.unpack(file, name):
        if isinstance(found, office.OtherFile):
            documents = _read_member(found, split, reading, log)
        else:
            documents = _divided(found, split)
            for gap in found.gaps:
                gaps.append(gap)
                log.leave_out("files-unread", f"{found.name} ({office.GAPS[gap]})")
        for document in documents:
            count += 1
            yield document
    if lone and gaps and not count:
        raise InputError(office.GAPS[gaps[0]], file)


def _divided(found: office.Extracted, split: str) -> Iterator[Document]:
    if split == "file":
        return iter([Document(found.name, found.text)] if found.text else [])
    pieces = re.split(r"\n" if split == "line" else r"\n\s*\n", found.text)
    return numbered(((None, t, ()) for t in filter(None, map(str.strip, pieces))), f"{found.name}:")


def _read_member(
    member: office.OtherFile, split: str, reading: Reading, log: Log
) -> Iterator[Document]:
    """As in a folder. One attachment that is no corpus does not stop a mailbox."""
    if not _is_data(Path(member.name)) or "/__MACOSX/" in member.name:
        log.leave_out("files-skipped", member.name)
        return
    try:
        yield from _read_named(member.path, member.name, split, reading, log)
    except InputError as error:
        log.leave_out("files-unread", f"{member.name} ({error.message})")


def _is_data(path: Path) -> bool:
    clutter = path.name.startswith(".") or ABOUT_THE_DATA.fullmatch(path.name)
    return not clutter and (
        suffix(path) in (*DATA_SUFFIXES, "") or path.suffix.lower() in office.SUFFIXES
    )


def _known(reading: Reading) -> frozenset[str]:
    asked = {key(name) for name in (reading.columns or "").split(",")}
    return KNOWN | {name for name in asked if name and not name.isdigit()}


def _entries(file: Path, split: str, reading: Reading, log: Log) -> Iterator[Entry]:
    opened = open_file(file, reading.encoding, _known(reading), log)
    if isinstance(opened, TextFile):
        return _texts(opened, split, reading, log)
    return entries(opened, reading.columns, file, log)


def _texts(file: TextFile, split: str, reading: Reading, log: Log) -> Iterator[Entry]:
    log.note(f"text, one document a {split}")
    if re.match(r"\s*<(!doctype html|html)", file.head, re.I):
        message = "A file is a web page, as a failed download leaves. Its markup is read as text"
        log.warn("web-page", message, file.path)
    if split == "line":
        if reading.split is None and is_hard_wrapped(file.head):
            message = (
                "A file looks like hard-wrapped prose, and each of its lines was read as a "
                "document. Give --split paragraph or --split file, or --split line to keep this"
            )
            log.warn("hard-wrapped", message, file.path)
        yield from ((None, text, ()) for line in file.lines() if (text := line.strip()))
        return
    for _, lines in groupby(file.lines(), lambda line: split == "file" or bool(line.strip())):
        held = io.StringIO()
        for line in lines:
            held.write(line)
            limits.DOCUMENT.check(held.tell(), file.path)
        if text := held.getvalue().strip():
            yield None, text, ()


def is_hard_wrapped(head: str) -> bool:
    """Many lines stop near one margin in mid-sentence, and the next goes on in lower case."""
    lines = [line.strip() for line in head[:200_000].split("\n")]
    lengths = sorted(len(line) for line in lines if line)
    if len(lengths) < 5:
        return False
    margin = lengths[int(0.9 * len(lengths))]
    broken = sum(
        len(line) > 0.8 * margin and line[-1] not in ".!?" and following[:1].islower()
        for line, following in pairwise(lines)
    )
    sentences = any(re.search(r"[.!?]", line) for line in lines)
    full = median(lengths) > 0.75 * margin
    return 40 <= margin <= 130 and full and sentences and broken > 0.3 * len(lengths)


def _chosen(matches: list[Path], skipped: list[Path], log: Log) -> list[Path]:
    """The files to read. The log gets `skipped`, and all that the folders hold besides."""
    files = [file for one in matches for file in (_walk(one, skipped) if one.is_dir() else [one])]
    read = {*files, *matches}
    unread = set(skipped) - read
    for path in sorted(unread):
        if unread.isdisjoint(path.parents):
            log.leave_out("folders-skipped" if path.is_dir() else "files-skipped", path)
    return files


def _walk(folder: Path, skipped: list[Path]) -> list[Path]:
    """The data files, in an order that is the same on any system. Adds the rest to `skipped`."""
    if any((folder / name).exists() for name in MODEL_FILES) and any(
        file.suffix in (".safetensors", ".bin") for file in folder.iterdir()
    ):
        raise InputError("this folder holds a model, not a corpus. Check the order", folder)

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot be read ({error.strerror}). Check it", error.filename)

    files: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        ours = {name for name in names if is_ours(Path(parent, name))}  # --out lies in the corpus
        outputs = OUTPUT_FOLDERS if ours - {LOCK} else ()
        unread = {name for name in folders if name.startswith((".", "__")) or name in outputs}
        skipped += [Path(parent, name) for name in unread]
        folders[:] = sorted({*folders} - unread)
        for name in sorted({*names} - ours):
            path = Path(parent, name)
            (files if _is_data(path) else skipped).append(path)
    if not files:
        raise InputError(
            "the folder has no text, JSON, CSV, TSV or Parquet file, and no document or e-mail. "
            "To read other suffixes as text, give a glob such as 'FOLDER/*.py'",
            folder,
        )
    return sorted(files, key=lambda path: path.parts)


def _is_saved_dataset(path: Path) -> bool:
    return any(all((path / name).is_file() for name in names) for names in SAVED_FILES)


def _saved_dataset(folder: Path) -> list[Path]:
    """The Arrow files that `save_to_disk` wrote."""
    from datasets import load_from_disk

    try:
        saved = load_from_disk(str(folder.absolute()), keep_in_memory=False)
    except Exception as error:  # that of JSON, Arrow or the system
        raise InputError("the saved data set is damaged. Save it again", folder) from error
    splits = saved if isinstance(saved, dict) else {"": saved}
    if len(splits) > 1:
        message = "the data set has several splits. Give the subfolder of one"
        raise InputError(message, *(folder / split for split in splits))
    return [Path(file["filename"]) for split in splits.values() for file in split.cache_files]


def missing(path: Path) -> InputError:
    shown = str(path)[:300].partition("\n")[0]
    if any(mark in shown for mark in "*?") and " " not in shown:
        return InputError("no file matches. Check the pattern", shown)
    if os.path.isdir(path.parent):  # noqa: PTH112
        close = suggestion(path.name, os.listdir(path.parent))  # noqa: PTH208
        if close.startswith("Did you mean"):
            return InputError("no such file or folder. Check the path", f"{shown} ({close})")
    return InputError(
        "no such file or folder. Check the path. A hub data set is written hf:OWNER/NAME, "
        "and texts in Python go in a list",
        shown,
    )
