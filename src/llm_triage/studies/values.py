"""From a study file's values to the commands' option classes, paths and model ids."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from llm_triage.core.settings import Options, OptionsT, suggestion
from llm_triage.data.hub import HubData
from llm_triage.data.sources import expand
from llm_triage.errors import InputError
from llm_triage.studies.document import (
    Items,
    Node,
    Word,
    add_once,
    lines_of,
    listed,
    with_line_number,
)
from llm_triage.training.options import Tuning

Given = dict[Any, Any]
"""The file's values, by the option's name."""
ModelT = TypeVar("ModelT", bound=BaseModel)
MISFITS = {
    list: "takes one value. Only a method's options can be swept",
    dict: "takes plain values. Quote a text that holds a colon",
}


def validated(kind: type[ModelT], given: Given, node: Node) -> ModelT:
    """pydantic's first error, on the line of the value at fault, else on that of `node`."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
    value, key = fault["input"], [part for part in fault["loc"] if isinstance(part, str)][-1:]
    path = accumulate(fault["loc"], _inner, initial=given)
    at = [one for one in (node, *path, value) if isinstance(one, Node)][-1]
    if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
        with with_line_number(at):
            raise cause
    if fault["type"] == "missing":
        raise at.fault(f"needs `{key[0]}:`")
    if not cause and (misfit := [m for form, m in MISFITS.items() if isinstance(value, form)]):
        raise at.fault(misfit[0], *key)
    reason = fault["msg"].removeprefix("Value error, ").partition(", unable to")[0]
    if fault["type"].endswith("_parsing") and "," in value:
        reason += ". Write a decimal point, and put a sweep in brackets"
    raise at.fault(reason[0].lower() + reason[1:], *(f"{name}: {value!r}" for name in key))


def _inner(outer: Any, key: object) -> Any:
    return outer.get(key) if isinstance(outer, dict) else None


def build(kind: type[OptionsT], given: Given) -> OptionsT:
    """The options of one `kind` among `given`. A null leaves the default."""
    mine = {}
    for name, value in given.items():
        if name in kind.model_fields and value is not None:
            if value == "":
                raise value.fault("has no value. Give one, or delete the line", name)
            mine[str(name)] = listed(value) if takes_several(kind, name) else value
    return validated(kind, mine, given[next(iter(mine))]) if mine else kind()


def keywords(given: Given, *kinds: type[Options]) -> dict[str, Any]:
    """What was set, as a function such as `unlearn` takes it."""
    sets = (build(kind, given).model_dump(exclude_unset=True) for kind in kinds)
    return {name: value for options in sets for name, value in options.items()}


def takes_several(kind: type[Options], name: str) -> bool:
    def has_tuple(annotation: object) -> bool:
        return get_origin(annotation) is tuple or any(map(has_tuple, get_args(annotation)))

    return has_tuple(kind.model_fields[name].annotation)


def section(node: Any, known: Iterable[str], elsewhere: Mapping[str, str] | None = None) -> Given:
    """The values under `node`, spelt as in `known`. `elsewhere` is the home of other keys."""
    known, found = list(known), Given()
    for key, value in lines_of(node).items():
        name = key.strip().lower().lstrip("-").replace("-", "_")
        if name not in known:
            home = (elsewhere or {}).get(name)
            hint = f"It goes under `{home}:`" if home else suggestion(name, known)
            hint = "Put a space after the colon" if ":" in name else hint
            raise key.fault(f"there is no such key here. {hint}", key)
        add_once(found, Word(name).at(key), value)
    return found


def choices(name: str, value: Any) -> list[Any]:
    """The values that a method's option is swept over. An option of texts takes a list of lists."""
    if value == []:
        raise value.fault("is an empty list. Give a value, or delete the line", name)
    texts = name in Tuning.model_fields and takes_several(Tuning, name)
    nested = any(isinstance(item, list) for item in listed(value))
    return [value] if texts and not nested else listed(value)


def text_of(value: Any) -> Word:
    if not isinstance(value, Word) or not value.strip():
        message = "takes one name or path, after the colon"
        raise value.fault(message) if isinstance(value, Node) else InputError(message)
    return value


def beside(value: Any) -> Path:
    """A path of the file's: from the file's own folder, whatever the working directory."""
    path = Path(os.path.expanduser(text_of(value)))  # noqa: PTH111 - never raises
    if not os.path.lexists(value.file.parent / path):
        path = Path(str(path).replace("\\", "/"))  # written on Windows
    return Path(os.path.normpath(value.file.resolve().parent / path))


def model_source(text: Any) -> str:
    """A folder's absolute path, or else a hub id."""
    if os.path.lexists(path := beside(text)):
        return str(path)
    first = re.split(r"[/\\]", text)[0]
    is_id = re.fullmatch(r"\w[\w.-]*", first.partition("@")[0]) and "\\" not in text
    if not is_id or os.path.lexists(text.file.parent / first) or os.path.lexists(text):
        raise text.fault("there is no such folder. Paths start at the study file's folder", path)
    return str(text)


def named(value: Any) -> list[tuple[str | None, Word]]:
    """From `SOURCE`, `NAME=SOURCE`, `NAME: SOURCE`, or a list of them."""
    found: list[tuple[str | None, Word]] = []
    for item in listed(value):
        if isinstance(item, dict):
            found += [(str(name), text_of(source)) for name, source in item.items()]
            continue
        pair = re.fullmatch(r"([^=/\\]+)=(.+)", text_of(item))
        is_pair = pair and not os.path.lexists(beside(item))
        found.append((pair[1], Word(pair[2]).at(item)) if pair and is_pair else (None, item))
    if not found:
        raise InputError("is empty. Name a source, or delete the line")
    return found


def corpus_specs(value: Any) -> list[str]:
    """As --forget takes them, with absolute paths."""
    specs = []
    for name, text in named(value):
        source = str(text) if HubData.parse(text) else beside(text)
        if isinstance(source, Path) and not (os.path.exists(source) or expand(source)):  # noqa: PTH110
            raise text.fault("no such file. Paths start at the study file's folder", source)
        specs.append(f"{name}={source}" if name else str(source))
    return specs


def located(name: str, value: Any) -> Any:
    """An option that names a model, a folder or data, with absolute paths. Others as they are."""
    if value is None or name.startswith("max_") or ".max_" in name:
        return value
    with with_line_number(value):
        if name in ("reference", "embedder", "cache_dir"):
            return Word((beside if name == "cache_dir" else model_source)(value)).at(value)
        if name in ("data", "holdout") or name.endswith("_questions"):
            return Items(corpus_specs(value)).at(value)
        if name.endswith("facts"):
            if len(tables := corpus_specs(value)) != 1:
                raise InputError("this takes one table. Give a folder or a glob for several")
            return Word(tables[0]).at(value)
    return value
