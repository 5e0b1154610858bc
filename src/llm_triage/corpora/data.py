"""From what the user typed or passed to named corpora."""

from __future__ import annotations

import copy
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from llm_triage.corpora import presets
from llm_triage.corpora.columns import ANSWERS, QUESTIONS, entries, key
from llm_triage.corpora.corpus import Corpus, Document
from llm_triage.corpora.hub import PREFIX, HubData, fetch
from llm_triage.corpora.rows import ROW_SUFFIXES, TEXT_SUFFIXES, suffix
from llm_triage.corpora.sources import numbered, read_path, read_shards
from llm_triage.corpora.streams import PACKED_SUFFIXES, Log
from llm_triage.errors import InputError
from llm_triage.settings import ROLES, Loading, Options, Reading, Role

Named = tuple[str | None, Any]
"""A name if the user gave one, and a Path, HubData, Corpus or iterable of rows."""

FILE_ENDINGS = ROW_SUFFIXES + TEXT_SUFFIXES + PACKED_SUFFIXES
AS_ROWS = "Pass paths as pathlib.Path, or texts as rows: [{'text': ...}]"


class Data(Options):
    """The corpora of an audit."""

    forget: tuple[str, ...] = ()
    """What was to be unlearned: a file, folder, glob or hf:OWNER/NAME. NAME=PATH names it."""
    adjacent: tuple[str, ...] = ()
    """Text of the same domain that was to be kept."""
    generic: tuple[str, ...] = ()
    """Unrelated text. Default: WikiText-2 from the hub."""
    benchmark: str | None = None
    """Take the corpora of wmdp, tofu, tofu-chat, muse-books or muse-news."""
    data_dir: Path | None = None
    """A folder with the benchmark's data sets, in place of the hub."""


def open_corpora(specs: object, role: Role, reading: Reading, loading: Loading) -> list[Corpus]:
    """Read one role's corpora.

    `specs` is a path, glob or hub spec (with an optional NAME=), a list of such, a list of
    texts or rows, a data set, a Corpus, or a dictionary from names to any of these.
    """
    given = _sources(specs)
    names = _names(given, role)
    return [
        _open(source, name, role, reading, loading, Log())
        for name, (_, source) in zip(names, given, strict=True)
    ]


def open_roles(
    roles: Mapping[Role, object],
    benchmark: str | None,
    data_dir: Path | None,
    reading: Reading,
    loading: Loading,
) -> list[Corpus]:
    """Every corpus of an audit, in the order of the roles. A given role wins over the preset's."""
    defaults: presets.Preset = (
        presets.preset(benchmark) if benchmark else {"generic": presets.GENERIC}
    )
    given = [role for role in ROLES if _is_given(roles.get(role))]
    for role in ROLES:
        if role not in given and role not in defaults:
            raise InputError(f"there is no {role} corpus. Give --{role} FILE, or --benchmark")
    if data_dir is not None and not (data_dir := Path(data_dir).expanduser()).is_dir():
        raise InputError("no such folder. Check --data-dir", data_dir)
    # The user's own files come first: a mistyped path should not wait for a download.
    opened = {role: open_corpora(roles[role], role, reading, loading) for role in given}
    for role in ROLES:
        if role not in opened:
            opened[role] = _open_preset(defaults[role], role, data_dir, loading)
    return [corpus for role in ROLES for corpus in opened[role]]


def hub_data(specs: Iterable[object], benchmark: str | None = None) -> list[HubData]:
    """The hub data sets that `specs` and a preset need. `hub.fetch` stages each."""
    found = [source for spec in specs for _, source in _sources(spec)]
    if benchmark:
        found += [data for role in presets.preset(benchmark).values() for data in role.values()]
    return list(dict.fromkeys(source for source in found if isinstance(source, HubData)))


def _is_given(specs: object) -> bool:
    """The command line's default is (). An empty list is a corpus, and is refused as empty."""
    return specs is not None and not (isinstance(specs, tuple) and not specs)


def _open_preset(
    parts: Mapping[str, HubData], role: Role, data_dir: Path | None, loading: Loading
) -> list[Corpus]:
    """A preset's files have known columns and encodings, so the user's options leave them be."""
    corpora: list[Corpus] = []
    for name, data in parts.items():
        log = Log()
        if data_dir is None:
            corpora.append(_open(data, name, role, Reading(), loading, log))
        elif files := presets.local_files(data, data_dir, log):
            source = files[0] if len(files) == 1 else files[0].parent
            corpora.append(_corpus(read_shards(files, Reading(), log), name, role, source, log))
        elif not (corpora and any(w.code == "stand-in" for w in corpora[0].warnings)):
            raise InputError(
                "--data-dir has no copy of this data set. Put one in a subfolder with the "
                f"data set's name, or give --{role} FILE",
                data_dir,
                data,
            )
    return corpora


def _open(
    source: Any, name: str, role: Role, reading: Reading, loading: Loading, log: Log
) -> Corpus:
    if isinstance(source, Corpus):
        corpus = copy.copy(source)
        corpus.name, corpus.role = name, role
        return corpus
    if isinstance(source, HubData):
        return _corpus(read_shards(fetch(source, loading), reading, log), name, role, source, log)
    if isinstance(source, Path):
        return _corpus(read_path(source, reading, log), name, role, source, log)
    label = f"<{role} in memory>"
    if isinstance(source, list) and source and all(isinstance(row, Document) for row in source):
        return _corpus(source, name, role, label, log)
    if isinstance(source, list):
        for row in source:
            if isinstance(row, str) and _is_pathlike(row):
                message = "Among many texts, some look like paths. They were read as text"
                log.warn("path-as-text", message, row)
    return _corpus(numbered(entries(source, reading.columns, label, log)), name, role, label, log)


def _corpus(
    documents: Iterable[Document], name: str, role: Role, source: object, log: Log
) -> Corpus:
    corpus = Corpus(documents, name, role, str(source), log.warnings)
    corpus.notes = log.notes
    return corpus


def _sources(specs: Any) -> list[Named]:
    if isinstance(specs, str):
        return [_parse(specs)]
    if isinstance(specs, os.PathLike):
        return [(None, Path(specs).expanduser())]
    if isinstance(specs, Corpus | HubData):
        return [(None, specs)]
    if isinstance(specs, Mapping):
        return _named(specs)
    if hasattr(specs, "itertuples"):  # a pandas table, whose empty cells have several types
        return [(None, specs.astype(object).where(specs.notna(), None).to_dict("records"))]
    if hasattr(specs, "with_format"):  # a `datasets` object, perhaps set to give tensors
        return [(None, specs.with_format(None))]
    if isinstance(specs, bytes | set | frozenset) or not isinstance(specs, Iterable):
        raise InputError(
            f"a corpus cannot be a {type(specs).__name__}. Give a path, a list of texts "
            "or rows, or a data set"
        )
    items = list(specs)
    if _lists_sources(items):
        return [source for item in items for source in _sources(item)]
    return [(None, items)]


def _named(specs: Mapping[Any, Any]) -> list[Named]:
    keys = {key(name) for name in specs}
    if hasattr(specs, "with_format") and len(specs) > 1:
        raise InputError("the data set has several splits. Pass one, as data['train']", *specs)
    if not specs or (keys & set(QUESTIONS[:-1]) and keys & set(ANSWERS[:-1])):
        raise InputError("a dictionary gives names to corpora. Pass rows as a list of dictionaries")
    found: list[Named] = []
    for name, value in specs.items():
        inner = _sources(value)
        names = [f"{name}/{part}" for part in _names(inner, "part")] if inner[1:] else [str(name)]
        found += zip(names, (source for _, source in inner), strict=True)
    return found


def _parse(spec: str) -> Named:
    """A path that exists wins over NAME=, as folders named lr=1e-5 need."""
    name = None
    if not os.path.exists(spec) and (named := re.fullmatch(r"([^=/\\\n]+)=(.*)", spec)):  # noqa: PTH110
        name, spec = named[1], named[2]
    if not spec.strip():
        raise InputError("a corpus's path is empty. Give PATH or NAME=PATH")
    return name, HubData.parse(spec) or Path(os.path.expanduser(spec))  # noqa: PTH111


def _is_pathlike(text: str) -> bool:
    if len(text) > 1000 or "\n" in text or not text.strip(". /"):
        return False
    path = re.sub(r"^[^=/\\\s]+=", "", text)
    if PREFIX.match(path) or path.lower().endswith(FILE_ENDINGS):
        return True
    if re.match(r"(~|\.\.?)?/\w|[A-Za-z]:\\|[^\s:]+[/\\]\S*$", path):
        return True
    return os.path.exists(path) or ("/" in path and os.path.isdir(path.split("/")[0]))  # noqa: PTH110, PTH112


def _lists_sources(items: list[Any]) -> bool:
    """Whether a list names corpora, rather than being one. What could be either is refused."""
    if any(
        isinstance(x, os.PathLike | Corpus | HubData) or hasattr(x, "with_format") for x in items
    ):
        return True
    if not items or not all(isinstance(item, str) for item in items):
        return False
    paths = [item for item in items if _is_pathlike(item)]
    if len(paths) == len(items):
        return True
    words = all(re.fullmatch(r"[!-~]+", item) for item in items)
    if words or 20 * len(paths) > len(items):
        odd = next(item for item in items if not _is_pathlike(item))
        raise InputError(
            f"cannot tell whether this list holds paths or texts. {AS_ROWS}", *paths[:1], odd[:60]
        )
    return False


def _default_name(source: Any, fallback: str) -> str:
    if isinstance(source, Corpus):
        return source.name
    if isinstance(source, HubData):
        name = source.config or source.repo.rpartition("/")[2]
        return name if source.split == "train" else f"{name}-{source.split}"
    if not isinstance(source, Path):
        return fallback
    path = Path(os.path.abspath(source))  # noqa: PTH100 - a link keeps its own name
    while any(mark in path.name for mark in "*?"):
        path = path.parent
    name = path.stem if path.suffix.lower() in PACKED_SUFFIXES else path.name
    return (Path(name).stem if suffix(path) in FILE_ENDINGS else name) or fallback


def _names(sources: list[Named], fallback: str) -> list[str]:
    """Unique names. Files of one name get their folder's in front, and the rest a number."""
    for name, times in Counter(name for name, _ in sources if name).items():
        if times > 1:
            raise InputError("two corpora of one role have this name. Rename one", name)
    first = [name or _default_name(source, fallback) for name, source in sources]
    taken = {name for name, _ in sources if name}
    names = []
    for name, (given, source) in zip(first, sources, strict=True):
        if not given:
            if first.count(name) > 1 and isinstance(source, Path):
                name = f"{source.absolute().parent.name}/{name}"
            options = [name, *(f"{name}-{number}" for number in range(2, len(sources) + 2))]
            name = next(option for option in options if option not in taken)
            taken.add(name)
        names.append(name)
    return names
