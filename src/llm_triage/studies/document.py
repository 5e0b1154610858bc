"""A YAML file as a tree whose every value knows its line.

Nothing is constructed from the file: scalars stay text, and the option that takes one decides
its type. So `1e-5` is a rate, a model called `no` keeps its name, and no tag can run code.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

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


@dataclass(frozen=True)
class Node:
    key: str
    value: str | list[Node] | dict[str, Node] | None
    """None is an explicit null. A key with nothing after it has empty text."""
    file: Path
    line: int

    def fault(self, message: str, *subjects: object) -> InputError:
        return InputError(message, f"{self.file}:{self.line}", *subjects)

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.fault("takes one name or path, after the colon", self.key)
        return self.value

    def items(self) -> list[Node]:
        """A list's members. A lone value is a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def mapping(self) -> dict[str, Node]:
        if isinstance(self.value, dict):
            return self.value
        if self.value is None or self.value == "":
            return {}
        raise self.fault(
            "takes indented `KEY: VALUE` lines, with a space after each colon and no dash", self.key
        )


@contextmanager
def with_line_number(node: Node, options: Mapping[str, Node] | None = None) -> Iterator[None]:
    """Give a command's error a line: that of the option at fault, else `node`'s."""
    try:
        yield
    except InputError as error:
        if error.subjects and error.subjects[0].startswith(f"{node.file}:"):
            raise
        at = (options or {}).get(error.option or "", node)
        subjects = [f"{at.file}:{at.line}", *error.subjects]
        raise InputError(
            in_keys(error.message), *subjects, reason=error.reason, option=error.option
        ) from error


def in_keys(message: str) -> str:
    """A message about flags, as one about the file's keys."""
    return FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", message)


def read_document(path: Path) -> Node:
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


def _tree(root: yaml.Node, path: Path) -> Node:
    visited = itertools.count(1)

    def walk(key: str, parsed: yaml.Node, line: int, depth: int) -> Node:
        here = Node(key, None, path, line)
        for limit, size in ((limits.STUDY_VALUES, next(visited)), (limits.STUDY_NESTING, depth)):
            if size > limit.most:
                raise here.fault(limit.message)
        if parsed.tag.removeprefix(TAG) not in PLAIN_TAGS:
            raise here.fault("a study file takes no YAML tags. Delete the word after the !")
        if isinstance(parsed, yaml.ScalarNode):
            is_null = parsed.tag == f"{TAG}null" and parsed.value
            return here if is_null else replace(here, value=parsed.value)
        if isinstance(parsed, yaml.SequenceNode):
            items = [walk(key, item, item.start_mark.line + 1, depth + 1) for item in parsed.value]
            return replace(here, value=items)
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for name, value in parsed.value:
            line = name.start_mark.line + 1
            if not isinstance(name, yaml.ScalarNode):
                message = "a key must be a word. Quote a value that starts with a bracket"
                raise replace(here, line=line).fault(message)
            node = walk(name.value, value, line, depth + 1)
            if name.tag == f"{TAG}merge":
                for source in node.items():
                    merged = source.mapping() | merged
            else:
                add_once(own, node.key, node)
        return replace(here, value=merged | own)

    return walk("the file", root, 1, 0)


def add_once(nodes: dict[str, Node], key: str, node: Node) -> None:
    if key in nodes:
        hint = "Keep one, or rename one. A sweep is a list, [a, b]"
        raise node.fault(f"is also given on line {nodes[key].line}. {hint}", node.key)
    nodes[key] = node
