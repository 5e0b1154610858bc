"""From a study file's entries to the commands' option classes, paths and model ids."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError

from llm_triage.core.settings import Options, OptionsT, suggestion
from llm_triage.data.hub import HubData
from llm_triage.data.sources import expand
from llm_triage.studies.document import Entry, repeated, with_line_number

Given = dict[str, Entry]
"""By the option's name."""


def fields_of(*kinds: type[Options]) -> list[str]:
    return list(dict.fromkeys(name for kind in kinds for name in kind.model_fields))


def section(
    entry: Entry | None, known: Iterable[str], elsewhere: Mapping[str, str] | None = None
) -> Given:
    """The entries under `entry`, spelt as in `known`. `elsewhere` is the home of other keys."""
    known, found = list(known), Given()
    for key, member in entry.mapping().items() if entry else ():
        name = key.strip().lower().lstrip("-").replace("-", "_")
        if name in found:
            raise repeated(member, found[name])
        if name not in known:
            home = (elsewhere or {}).get(name)
            cure = f"It goes under `{home}:`" if home else suggestion(name, known)
            cure = "Put a space after the colon" if ":" in name else cure
            raise member.fault(f"there is no such key here. {cure}", key)
        found[name] = replace(member, key=name)
    return found


def switch(entry: Entry) -> bool | None:
    """`finetune: false` turns the stage off, and `finetune: true` takes its defaults."""
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    if entry.value is None:
        return False
    return words.get(entry.value.lower()) if isinstance(entry.value, str) else None


def takes_several(kind: type[Options], name: str) -> bool:
    def has_tuple(annotation: object) -> bool:
        return get_origin(annotation) is tuple or any(map(has_tuple, get_args(annotation)))

    return has_tuple(kind.model_fields[name].annotation)


def build(kind: type[OptionsT], given: Given) -> OptionsT:
    """The options of one `kind` among `given`. A null leaves the default."""
    mine = {n: e for n, e in given.items() if n in kind.model_fields and e.value is not None}
    raw = {name: _raw(entry, takes_several(kind, name)) for name, entry in mine.items()}
    try:
        return kind(**raw)
    except ValidationError as error:
        fault = error.errors()[0]
        entry = mine.get(str(fault["loc"][0]) if fault["loc"] else "") or next(iter(mine.values()))
        reason = fault["msg"].removeprefix("Value error, ").partition(", unable to")[0]
        if fault["type"].endswith("_parsing") and "," in str(fault["input"]):
            reason += ". Write a decimal point, and put a sweep in brackets"
        message = f"{reason[0].lower()}{reason[1:]}"
        raise entry.fault(message, f"{entry.key}: {fault['input']!r}") from error


def keywords(given: Given, *kinds: type[Options]) -> dict[str, Any]:
    """What was set, as a function such as `unlearn` takes it."""
    sets = (build(kind, given).model_dump(exclude_unset=True) for kind in kinds)
    return {name: value for options in sets for name, value in options.items()}


def _raw(entry: Entry, several: bool) -> str | list[str]:
    if entry.value == "":
        raise entry.fault("has no value. Give one, or delete the line", entry.key)
    if isinstance(entry.value, str) and not several:
        return entry.value
    if several and all(isinstance(item.value, str) for item in entry.items()):
        return [str(item.value) for item in entry.items()]
    if isinstance(entry.value, list) and not several:
        raise entry.fault("takes one value. Only a method's options can be swept", entry.key)
    raise entry.fault("takes plain values. Quote a text that holds a colon", entry.key)


def beside(entry: Entry, text: str | None = None) -> Path:
    """A path of the file's: from the file's own folder, whatever the working directory."""
    path = Path(os.path.expanduser(text or entry.text()))  # noqa: PTH111 - never raises
    if not os.path.lexists(entry.file.parent / path):
        path = Path(str(path).replace("\\", "/"))  # written on Windows
    return Path(os.path.normpath(entry.file.resolve().parent / path))


def model_source(entry: Entry, text: str | None = None) -> str:
    """A folder's absolute path, or else a hub id."""
    text = text or entry.text()
    if os.path.lexists(path := beside(entry, text)):
        return str(path)
    first = re.split(r"[/\\]", text)[0]
    is_id = re.fullmatch(r"\w[\w.-]*", first.partition("@")[0]) and "\\" not in text
    if not is_id or os.path.lexists(beside(entry, first)) or os.path.lexists(text):
        raise entry.fault("there is no such folder. Paths start at the study file's folder", path)
    return text


def named(entry: Entry) -> list[tuple[str | None, str, Entry]]:
    """(name, source, its entry) from `SOURCE`, `NAME=SOURCE`, `NAME: SOURCE`, or a list of them."""
    found: list[tuple[str | None, str, Entry]] = []
    for item in entry.items():
        if isinstance(item.value, dict):
            found += [(name, member.text(), member) for name, member in item.value.items()]
            continue
        pair = re.fullmatch(r"([^=/\\]+)=(.+)", item.text())
        if pair and not os.path.lexists(beside(item)):
            found.append((pair[1], pair[2], item))
        else:
            found.append((None, item.text(), item))
    if not found:
        raise entry.fault("is empty. Name a source, or delete the line", entry.key)
    return found


def corpus_specs(entry: Entry) -> list[str]:
    """As --forget takes them, with absolute paths."""
    specs = []
    for name, source, item in named(entry):
        with with_line_number(item):
            on_hub = HubData.parse(source) is not None
        if not on_hub:
            path = beside(item, source)
            if not (os.path.exists(path) or expand(path)):  # noqa: PTH110
                raise item.fault("no such file. Paths start at the study file's folder", path)
            source = str(path)
        specs.append(f"{name}={source}" if name else source)
    return specs
