"""A YAML file as plain texts, lists and dictionaries, each of which knows its line.

Nothing is constructed from the file: scalars stay text, and pydantic gives each the type of its
option. So `1e-5` is a rate, a model called `no` keeps its name, and no tag can run code.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import yaml

from llm_triage.core import limits
from llm_triage.core.progress import logger
from llm_triage.data.streams import Log, TextFile
from llm_triage.errors import InputError

TAG = "tag:yaml.org,2002:"
PLAIN_TAGS = {"str", "int", "float", "bool", "null", "timestamp", "value", "merge", "seq", "map"}
SYNTAX_HINTS = {
    "\t": "Use spaces",
    "`": "Delete the ``` lines that were copied with it",
    "---": "Keep one study in a file",
}
FLAG = re.compile(r"(?<![\w-])--([a-z][a-z0-9-]*)")


class Node:
    """A key or a value. An explicit null is None, and nothing after a key is an empty Word."""

    file: Path
    line: int

    def at(self, other: Node) -> Self:
        self.file, self.line = other.file, other.line
        return self

    def fault(self, message: str, *subjects: object) -> InputError:
        return InputError(message, f"{self.file}:{self.line}", *subjects)


class Word(Node, str): ...


class Items(Node, list[Any]): ...


class Lines(Node, dict[Any, Any]): ...


def listed(value: Any) -> list[Any]:
    """A lone value is a list of one."""
    return value if isinstance(value, list) else [value]


def lines_of(value: Any) -> Mapping[Word, Any]:
    if value and not isinstance(value, dict):
        message = "takes indented `KEY: VALUE` lines, with a space after each colon and no dash"
        raise value.fault(message)
    return value or {}


@contextmanager
def with_line_number(node: Node, options: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Give a command's error a line: that of the option at fault, else `node`'s."""
    try:
        yield
    except InputError as error:
        if error.subjects and error.subjects[0].startswith(f"{node.file}:"):
            raise
        given = (options or {}).get(error.option or "")
        at = given if isinstance(given, Node) else node
        placed = at.fault(in_keys(error.message), *error.subjects)
        placed.reason, placed.option = error.reason, error.option
        raise placed from error


def in_keys(message: str) -> str:
    """A message about flags, as one about the file's keys."""
    return FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", message)


def read_document(path: Path) -> Any:
    if path.is_dir():
        raise InputError("is a folder. Name the study's YAML file", path)
    log = Log()
    with TextFile(path, None, log).open() as stream:
        text = stream.read(limits.STUDY_FILE.most + 1)
    limits.STUDY_FILE.check(len(text), path)
    text = text.strip("\ufeff\x1a")
    # Text pasted from a page has no-break spaces, and YAML refuses a closing tab.
    text = "\n".join(line.rstrip(" \t") for line in text.replace("\xa0", " ").split("\n"))
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise _syntax_fault(error, text, path) from error
    except RecursionError as error:
        raise InputError("is nested too deeply to be a study file", path) from error
    if not isinstance(root, yaml.MappingNode):
        raise InputError(
            "is not a study: it needs `version: 1`, `models:`, `data:` and `methods:`", path
        )
    for warning in log.warnings:
        logger.warning(warning)
    return _tree(root, path)


def _syntax_fault(error: yaml.YAMLError, text: str, path: Path) -> InputError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        return InputError("holds a control character. Delete it", f"{path}:{line}")
    line, at = error.problem_mark.line + 1, error.problem_mark.index
    opened = error.context_mark or error.problem_mark
    hint = "Check the indentation, and quote a value that holds a colon or starts with a symbol"
    if found := [cure for start, cure in SYNTAX_HINTS.items() if text.startswith(start, at)]:
        hint = found[0]
    elif text.startswith('"', opened.index) and "\\" in text[max(at - 2, 0) : at]:
        hint = "Put a Windows path in single quotes, or write it with /"
    elif opened.index < at and (
        isinstance(error, yaml.scanner.ScannerError) or text[opened.index] in "[{"
    ):
        line = opened.line + 1
        hint = "Close the bracket or quote that opens here, or add the missing colon"
    return InputError(f"is not valid YAML ({error.problem}). {hint}", f"{path}:{line}")


def _tree(root: yaml.Node, path: Path) -> Any:
    visited = itertools.count(1)

    def walk(parsed: yaml.Node, depth: int, key: yaml.Node | None = None) -> Any:
        here = Node()
        here.file, here.line = path, (key or parsed).start_mark.line + 1 if depth else 1
        with with_line_number(here):
            limits.STUDY_VALUES.check(next(visited))
            limits.STUDY_NESTING.check(depth)
        if parsed.tag.removeprefix(TAG) not in PLAIN_TAGS:
            raise here.fault("a study file takes no YAML tags. Delete the word after the !")
        if isinstance(parsed, yaml.ScalarNode):
            is_null = parsed.tag == f"{TAG}null" and parsed.value
            return None if is_null else Word(parsed.value).at(here)
        if isinstance(parsed, yaml.SequenceNode):
            return Items(walk(item, depth + 1) for item in parsed.value).at(here)
        own: dict[Word, Any] = {}
        merged: dict[Word, Any] = {}
        for name, value in parsed.value:
            word = Word(name.value if isinstance(name, yaml.ScalarNode) else "").at(here)
            word.line = name.start_mark.line + 1
            if not isinstance(name, yaml.ScalarNode):
                raise word.fault("a key must be a word. Quote a value that starts with a bracket")
            if name.tag == f"{TAG}merge":
                for source in listed(walk(value, depth + 1, name)):
                    merged = {**lines_of(source), **merged}
            else:
                add_once(own, word, walk(value, depth + 1, name))
        return Lines(merged | own).at(here)

    return walk(root, 0)


def add_once(found: dict[Word, Any], key: Word, value: Any) -> None:
    if key in found:
        line = next(earlier.line for earlier in found if earlier == key)
        hint = "Keep one, or rename one. A sweep is a list, [a, b]"
        raise key.fault(f"is also given on line {line}. {hint}", key)
    found[key] = value
