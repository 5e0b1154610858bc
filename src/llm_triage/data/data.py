"""From what the user typed or passed to named corpora."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from llm_triage.core.settings import ROLES, Loading, Options, Reading, Role
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.columns import AS_NAMED, entries
from llm_triage.data.corpus import Corpus, Document
from llm_triage.data.hub import HubData, fetch
from llm_triage.data.sources import numbered, read_path, read_shards
from llm_triage.data.specs import is_pathlike, parse_specs, with_names
from llm_triage.data.splits import NoCopyError, files_of
from llm_triage.data.streams import Log
from llm_triage.errors import InputError


class Data(Options):
    """The corpora of an audit."""

    forget: tuple[str, ...] = ()
    """What was to be unlearned: a file, folder, glob or hf:OWNER/NAME. NAME=PATH names it."""
    adjacent: tuple[str, ...] = ()
    """Text of the same domain that was to be kept."""
    generic: tuple[str, ...] = ()
    """Unrelated text. Default: WikiText-2 from the hub for the class, else built-in passages."""
    benchmark: str | None = None
    """One of wmdp, tofu, tofu-chat, tofu-llama2, muse-books, muse-news, rwku:TARGET and hubble."""
    data_dir: Path | None = None
    """A folder with the benchmark's data sets, in place of the hub."""


class AuditData(Data):
    """With the corpora that only an audit takes."""

    retain: tuple[str, ...] = ()
    """In place of --adjacent: all that is kept. The nearest documents are picked from it."""


def open_corpora(specs: object, role: Role, reading: Reading, loading: Loading) -> list[Corpus]:
    """Read one role's corpora.

    `specs` is a path, glob or hub spec (with an optional NAME=), a list of such, a list of
    texts or rows, a data set, a Corpus, or a dictionary from names to any of these.
    """
    return _with_columns_checked(_open_role(specs, role, reading, loading))


def _with_columns_checked(corpora: list[Corpus]) -> list[Corpus]:
    """--columns need not fit every table, but is a mistake if it fits none."""
    lacking = [w for corpus in corpora for w in corpus.warnings if w.code == "columns-absent"]
    if lacking and not any(AS_NAMED in corpus.notes for corpus in corpora):
        raise InputError(
            "there are no such columns. Check --columns", lacking[0].subjects[0], option="columns"
        )
    return corpora


def _open_role(specs: object, role: Role, reading: Reading, loading: Loading) -> list[Corpus]:
    named = with_names(parse_specs(specs), role)
    return [_open(source, name, role, reading, loading) for name, source in named.items()]


def open_roles(
    roles: Mapping[Role, object],
    benchmark: str | None,
    data_dir: Path | None,
    reading: Reading,
    loading: Loading,
    needed: Collection[Role] = ROLES,
) -> list[Corpus]:
    """The given corpora, the benchmark's, and the default for a role that is `needed`.

    They are in the order of the roles. A given role wins over the preset's.
    """
    defaults = find_benchmark(benchmark).corpora
    given = [role for role in ROLES if is_given(roles.get(role))]
    for role in needed:
        if role not in given and role not in defaults:
            raise no_corpus(role)
    if data_dir is not None and not (data_dir := Path(data_dir).expanduser()).is_dir():
        raise InputError("no such folder. Check --data-dir", data_dir, option="data_dir")
    # The user's own files come first: a mistyped path should not wait for a download.
    opened = {role: _open_role(roles[role], role, reading, loading) for role in given}
    _with_columns_checked([corpus for corpora in opened.values() for corpus in corpora])
    for role in defaults:
        if role not in opened and (benchmark or role in needed):
            opened[role] = open_preset(defaults[role], role, data_dir, loading, role)
    return [corpus for role in ROLES for corpus in opened.get(role, ())]


def no_corpus(role: str, why: str = "") -> InputError:
    return InputError(f"there is no {role} corpus{why}. Give --{role} FILE, or --benchmark")


def built_in_generic() -> list[Document]:
    """Short passages on everyday subjects, for an audit that has no generic corpus."""
    lines = resources.files(__package__).joinpath("generic.txt").read_text("utf-8").splitlines()
    return [Document(str(number), line) for number, line in enumerate(lines)]


def hub_data(specs: Iterable[object]) -> list[HubData]:
    """The hub data sets among `specs`. `hub.fetch` stages each."""
    found = [source for spec in filter(is_given, specs) for _, source in parse_specs(spec)]
    return list(dict.fromkeys(source for source in found if isinstance(source, HubData)))


def is_given(specs: object) -> bool:
    """The command line's default is (). An empty list is a corpus, and is refused as empty."""
    return specs is not None and not (isinstance(specs, tuple) and not specs)


def open_preset(
    parts: Mapping[str, HubData], role: Role, data_dir: Path | None, loading: Loading, flag: str
) -> list[Corpus]:
    """A preset's files have known columns and encodings, so the user's options leave them be."""
    corpora: list[Corpus] = []
    for name, data in parts.items():
        log = Log(known_columns=True)
        try:
            files = files_of(data, data_dir, loading, log, flag)
        except NoCopyError:
            if corpora and any(w.code == "stand-in" for w in corpora[0].warnings):
                continue  # the stand-in is the whole role
            raise
        local = files[0] if len(files) == 1 else files[0].parent
        source = data if data_dir is None else local
        corpora.append(Corpus(read_shards(files, Reading(), log), name, role, str(source), log))
    return corpora


def _open(source: Any, name: str, role: Role, reading: Reading, loading: Loading) -> Corpus:
    if isinstance(source, Corpus):
        corpus = copy.copy(source)
        corpus.name, corpus.role = name, role
        return corpus
    log = Log()
    if isinstance(source, HubData):
        files = fetch(source, loading)
        return Corpus(read_shards(files, reading, log), name, role, str(source), log)
    if isinstance(source, Path):
        return Corpus(read_path(source, reading, log), name, role, str(source), log)
    label = f"<{role} in memory>"
    if isinstance(source, list) and source and all(isinstance(row, Document) for row in source):
        return Corpus(source, name, role, label, log)
    for row in source if isinstance(source, list) else ():
        if isinstance(row, str) and is_pathlike(row):
            message = "Among many texts, some look like paths. They were read as text"
            log.warn("path-as-text", message, row)
    return Corpus(numbered(entries(source, reading.columns, label, log)), name, role, label, log)
