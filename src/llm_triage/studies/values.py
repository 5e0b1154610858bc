"""From a study file's nodes to the commands' option classes, paths and model ids."""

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
from llm_triage.studies.document import Node, add_once, with_line_number
from llm_triage.training.options import Tuning

Given = dict[str, Node]
"""By the option's name."""
Named = tuple[str | None, str, Node]
"""A name if one was given, a source, and their place in the file."""


def fields_of(*kinds: type[Options]) -> list[str]:
    return list(dict.fromkeys(name for kind in kinds for name in kind.model_fields))


def section(
    node: Node | None, known: Iterable[str], elsewhere: Mapping[str, str] | None = None
) -> Given:
    """The nodes under `node`, spelt as in `known`. `elsewhere` is the home of other keys."""
    known, found = list(known), Given()
    for key, member in node.mapping().items() if node else ():
        name = key.strip().lower().lstrip("-").replace("-", "_")
        if name not in known:
            home = (elsewhere or {}).get(name)
            hint = f"It goes under `{home}:`" if home else suggestion(name, known)
            hint = "Put a space after the colon" if ":" in name else hint
            raise member.fault(f"there is no such key here. {hint}", key)
        add_once(found, name, replace(member, key=name))
    return found


def members(node: Node, bare_is_source: bool) -> Given:
    """`NAME: ...` lines, or a list of those and of bare words. Names become folders' names."""
    found, folded = Given(), Given()
    for item in node.items() if node.value else []:
        if isinstance(item.value, dict):
            lines = list(item.value.values())
        elif bare_is_source:
            lines = [replace(item, key=re.split(r"[/\\]", item.text().rstrip("/\\"))[-1])]
        else:
            lines = [replace(item, key=item.text(), value="")]
        for line in lines:
            name = line.key if bare_is_source else line.key.rpartition(":")[2]  # MODULE:CLASS
            if not re.fullmatch(r"\w[\w .+@()-]{0,79}", name):
                hint = "Write `NAME:` with up to 80 letters, digits and . + - _"
                raise line.fault(f"cannot be a name. {hint}", name)
            add_once(folded, name.casefold(), line)
            found[name] = line
    return found


def choices(node: Node) -> list[Node]:
    """The values that a method's option is swept over. An option of texts takes a list of lists."""
    if node.value == []:
        raise node.fault("is an empty list. Give a value, or delete the line", node.key)
    texts = node.key in Tuning.model_fields and takes_several(Tuning, node.key)
    if texts and not any(isinstance(item.value, list) for item in node.items()):
        return [node]
    return [replace(item, key=node.key) for item in node.items()]


def switch(node: Node) -> bool | None:
    """`finetune: false` turns the stage off, and `finetune: true` takes its defaults."""
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    if node.value is None:
        return False
    return words.get(node.value.lower()) if isinstance(node.value, str) else None


def takes_several(kind: type[Options], name: str) -> bool:
    def has_tuple(annotation: object) -> bool:
        return get_origin(annotation) is tuple or any(map(has_tuple, get_args(annotation)))

    return has_tuple(kind.model_fields[name].annotation)


def build(kind: type[OptionsT], given: Given) -> OptionsT:
    """The options of one `kind` among `given`. A null leaves the default."""
    mine = {n: e for n, e in given.items() if n in kind.model_fields and e.value is not None}
    raw = {name: _raw(node, takes_several(kind, name)) for name, node in mine.items()}
    try:
        return kind(**raw)
    except ValidationError as error:
        fault = error.errors()[0]
        node = mine.get(str(fault["loc"][0]) if fault["loc"] else "") or next(iter(mine.values()))
        reason = fault["msg"].removeprefix("Value error, ").partition(", unable to")[0]
        if fault["type"].endswith("_parsing") and "," in str(fault["input"]):
            reason += ". Write a decimal point, and put a sweep in brackets"
        message = f"{reason[0].lower()}{reason[1:]}"
        raise node.fault(message, f"{node.key}: {fault['input']!r}") from error


def keywords(given: Given, *kinds: type[Options]) -> dict[str, Any]:
    """What was set, as a function such as `unlearn` takes it."""
    sets = (build(kind, given).model_dump(exclude_unset=True) for kind in kinds)
    return {name: value for options in sets for name, value in options.items()}


def _raw(node: Node, several: bool) -> str | list[str]:
    if node.value == "":
        raise node.fault("has no value. Give one, or delete the line", node.key)
    if isinstance(node.value, str) and not several:
        return node.value
    if several and all(isinstance(item.value, str) for item in node.items()):
        return [str(item.value) for item in node.items()]
    if isinstance(node.value, list) and not several:
        raise node.fault("takes one value. Only a method's options can be swept", node.key)
    raise node.fault("takes plain values. Quote a text that holds a colon", node.key)


def beside(node: Node, text: str | None = None) -> Path:
    """A path of the file's: from the file's own folder, whatever the working directory."""
    path = Path(os.path.expanduser(text or node.text()))  # noqa: PTH111 - never raises
    if not os.path.lexists(node.file.parent / path):
        path = Path(str(path).replace("\\", "/"))  # written on Windows
    return Path(os.path.normpath(node.file.resolve().parent / path))


def model_source(node: Node, text: str | None = None) -> str:
    """A folder's absolute path, or else a hub id."""
    text = text or node.text()
    if os.path.lexists(path := beside(node, text)):
        return str(path)
    first = re.split(r"[/\\]", text)[0]
    is_id = re.fullmatch(r"\w[\w.-]*", first.partition("@")[0]) and "\\" not in text
    if not is_id or os.path.lexists(beside(node, first)) or os.path.lexists(text):
        raise node.fault("there is no such folder. Paths start at the study file's folder", path)
    return text


def _named(node: Node) -> list[Named]:
    """From `SOURCE`, `NAME=SOURCE`, `NAME: SOURCE`, or a list of them."""
    found: list[Named] = []
    for item in node.items():
        if isinstance(item.value, dict):
            found += [(name, member.text(), member) for name, member in item.value.items()]
            continue
        pair = re.fullmatch(r"([^=/\\]+)=(.+)", item.text())
        if pair and not os.path.lexists(beside(item)):
            found.append((pair[1], pair[2], item))
        else:
            found.append((None, item.text(), item))
    if not found:
        raise node.fault("is empty. Name a source, or delete the line", node.key)
    return found


def model_sources(node: Node) -> list[Named]:
    return [(name, model_source(item, source), item) for name, source, item in _named(node)]


def corpus_specs(node: Node) -> list[str]:
    """As --forget takes them, with absolute paths."""
    specs = []
    for name, source, item in _named(node):
        with with_line_number(item):
            on_hub = HubData.parse(source) is not None
        if not on_hub:
            path = beside(item, source)
            if not (os.path.exists(path) or expand(path)):  # noqa: PTH110
                raise item.fault("no such file. Paths start at the study file's folder", path)
            source = str(path)
        specs.append(f"{name}={source}" if name else source)
    return specs
