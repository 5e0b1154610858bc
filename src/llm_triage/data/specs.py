"""What a corpus argument means: paths, hub data sets or texts, and their names."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from llm_triage.data import office
from llm_triage.data.cells import key
from llm_triage.data.columns import ANSWERS, QUESTIONS
from llm_triage.data.corpus import Corpus
from llm_triage.data.hub import PREFIX, HubData
from llm_triage.data.rows import DATA_SUFFIXES, stem
from llm_triage.data.streams import PACKED_SUFFIXES
from llm_triage.errors import InputError

Named = tuple[str | None, Any]
"""A name if the user gave one, and a Path, HubData, Corpus or iterable of rows."""

FILE_ENDINGS = DATA_SUFFIXES + PACKED_SUFFIXES + office.SUFFIXES
AS_ROWS = "Pass paths as pathlib.Path, or texts as rows: [{'text': ...}]"


def parse_specs(specs: Any) -> list[Named]:
    if isinstance(specs, str):
        return [_parse(specs)]
    if isinstance(specs, os.PathLike):
        return [(None, Path(specs).expanduser())]
    if isinstance(specs, Corpus | HubData):
        return [(None, specs)]
    if isinstance(specs, Mapping):
        return _named(specs)
    if hasattr(specs, "itertuples"):  # a pandas table, whose empty cells have several types
        rows = specs.astype(object).where(specs.notna(), None).to_dict("records")
        return [(None, [{name: _plain(cell) for name, cell in row.items()} for row in rows])]
    if hasattr(specs, "with_format"):  # a `datasets` object, perhaps set to give tensors
        return [(None, specs.with_format(None))]
    if isinstance(specs, bytes | set | frozenset) or not isinstance(specs, Iterable):
        raise InputError(
            f"a corpus cannot be a {type(specs).__name__}. Give a path, a list of texts "
            "or rows, or a data set"
        )
    items = list(specs)
    typed = isinstance(specs, tuple) and all(isinstance(item, str) for item in items)
    if (typed and items) or _lists_sources(items):  # the command line's are tuples, never texts
        return [source for item in items for source in parse_specs(item)]
    return [(None, items)]


def _plain(cell: Any) -> Any:
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _named(specs: Mapping[Any, Any]) -> list[Named]:
    keys = {key(name) for name in specs}
    if hasattr(specs, "with_format") and len(specs) > 1:
        raise InputError("the data set has several splits. Pass one, as data['train']", *specs)
    if not specs or (keys & set(QUESTIONS[:-1]) and keys & set(ANSWERS[:-1])):
        raise InputError("a dictionary gives names to corpora. Pass rows as a list of dictionaries")
    found: list[Named] = []
    for name, value in specs.items():
        inner = parse_specs(value)
        for part, source in with_names(inner, "part").items():
            found.append((f"{name}/{part}" if len(inner) > 1 else str(name), source))
    return found


def _parse(spec: str) -> Named:
    """A path that exists wins over NAME=, as folders named lr=1e-5 need."""
    name = None
    if not os.path.exists(spec) and (named := re.fullmatch(r"([^=/\\\n]+)=(.*)", spec)):  # noqa: PTH110
        name, spec = named[1], named[2]
    if not spec.strip():
        raise InputError("a corpus's path is empty. Give PATH or NAME=PATH")
    return name, HubData.parse(spec) or Path(os.path.expanduser(spec))  # noqa: PTH111


def is_pathlike(text: str) -> bool:
    if len(text) > 1000 or "\n" in text or not text.strip(". /"):
        return False
    path = re.sub(r"^[^=/\\\s]+=", "", text)
    if PREFIX.match(path) or path.lower().endswith(FILE_ENDINGS):
        return True
    if re.match(r"(~|\.\.?)?/\w|[A-Za-z]:\\|[^\s:<>]+[/\\][^\s<>]*$", path):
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
    paths = [item for item in items if is_pathlike(item)]
    if len(paths) == len(items):
        return True
    words = all(re.fullmatch(r"[!-~]+", item) for item in items)
    if words or 20 * len(paths) > len(items):
        odd = next(item for item in items if not is_pathlike(item))
        raise InputError(
            f"cannot tell whether this list holds paths or texts. {AS_ROWS}",
            *paths[:1],
            repr(odd[:60]),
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
    return stem(path) or fallback


def with_names(sources: list[Named], fallback: str) -> dict[str, Any]:
    """By unique names. Files of one name get their folder's in front, and the rest a number."""
    given = Counter(name for name, _ in sources if name)
    if twice := [name for name, times in given.items() if times > 1]:
        raise InputError("two corpora of one role have this name. Rename one", *twice)
    first = [name or _default_name(source, fallback) for name, source in sources]
    named: dict[str, Any] = {}
    for name, (own, source) in zip(first, sources, strict=True):
        if not own:
            if first.count(name) > 1 and isinstance(source, Path):
                name = f"{source.absolute().parent.name}/{name}"
            options = [name, *(f"{name}-{number}" for number in range(2, len(sources) + 2))]
            name = next(one for one in options if one not in given and one not in named)
        named[name] = source
    return named
