"""A YAML file as a tree whose every value knows its line.

Nothing is constructed from the file: scalars stay text, and the option that takes one decides
its type. So `1e-5` is a rate, a model called `no` keeps its name, and no tag can run code.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from llm_triage.core.records import Notice
from llm_triage.data.streams import Log, TextFile
from llm_triage.errors import InputError

MOST_CHARACTERS = 500_000
MOST_VALUES = 20_000  # aliases of aliases can name billions
DEEPEST = 20
TAG = "tag:yaml.org,2002:"
PLAIN_TAGS = {"str", "int", "float", "bool", "null", "timestamp", "value", "merge", "seq", "map"}
FLAG = re.compile(r"(?<![\w-])--([a-z][a-z0-9-]*)")


@dataclass(frozen=True)
class Entry:
    key: str
    value: str | list[Entry] | dict[str, Entry] | None
    """None is an explicit null. A key with nothing after it has empty text."""
    file: Path
    line: int

    def fault(self, message: str, *subjects: object) -> InputError:
        return InputError(message, f"{self.file}:{self.line}", *subjects)

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.fault("takes one name or path, after the colon", self.key)
        return self.value

    def items(self) -> list[Entry]:
        """A list's members. A lone value is a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def mapping(self) -> dict[str, Entry]:
        if isinstance(self.value, dict):
            return self.value
        if self.value is None or self.value == "":
            return {}
        raise self.fault(
            "takes indented `KEY: VALUE` lines, with a space after each colon and no dash", self.key
        )


@contextmanager
def with_line_number(entry: Entry, options: Mapping[str, Entry] | None = None) -> Iterator[None]:
    """Give a command's error a line: that of the option at fault, else `entry`'s."""
    try:
        yield
    except InputError as error:
        if error.subjects and error.subjects[0].startswith(f"{entry.file}:"):
            raise
        at = (options or {}).get(error.option or "", entry)
        subjects = [f"{at.file}:{at.line}", *error.subjects]
        raise InputError(
            in_keys(error.message), *subjects, reason=error.reason, option=error.option
        ) from error


def in_keys(message: str) -> str:
    """A message about flags, as one about the file's keys."""
    return FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", message)


def read_document(path: Path) -> tuple[Entry, list[Notice]]:
    if path.is_dir():
        raise InputError("is a folder. Name the study's YAML file", path)
    log = Log()
    with TextFile(path, None, log).open() as stream:
        text = stream.read(MOST_CHARACTERS + 1).strip("\ufeff\x1a")
    if len(text) > MOST_CHARACTERS:
        raise InputError("is too large to be a study file. Name the study's YAML file", path)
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
    return _Walk(path).entry("the file", root, 1, 0), log.warnings


def _syntax_fault(error: yaml.YAMLError, text: str, path: Path) -> InputError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        return InputError("holds a control character. Delete it", f"{path}:{line}")
    problem, line = error.problem or "", error.problem_mark.line + 1
    cure = "Check the indentation, and quote a value that holds a colon or starts with a symbol"
    if "'\\t'" in problem:
        problem, cure = "it has a tab", "Use spaces"
    elif "'`'" in problem:
        cure = "Delete the ``` lines that were copied with it"
    elif "another document" in problem:
        problem, cure = "a second document starts", "Keep one study in a file"
    elif "escape" in problem or "hexadecimal" in problem:
        cure = "Put a Windows path in single quotes, or write it with /"
    elif error.context_mark and re.search("flow|quoted|simple key", error.context or ""):
        line = error.context_mark.line + 1
        cure = "Close the bracket or quote that opens here, or add the missing colon"
    return InputError(f"is not valid YAML ({problem}). {cure}", f"{path}:{line}")


class _Walk:
    def __init__(self, path: Path) -> None:
        self.path, self.values = path, 0

    def entry(self, key: str, node: yaml.Node, line: int, depth: int) -> Entry:
        here = Entry(key, None, self.path, line)
        self.values += 1
        if self.values > MOST_VALUES or depth > DEEPEST:
            raise here.fault("aliases or brackets nest without end. Write the values out")
        if node.tag.removeprefix(TAG) not in PLAIN_TAGS:
            raise here.fault("a study file takes no YAML tags. Delete the word after the !")
        if isinstance(node, yaml.MappingNode):
            return replace(here, value=self._mapping(node, depth))
        if isinstance(node, yaml.SequenceNode):
            items = [self.entry(key, n, n.start_mark.line + 1, depth + 1) for n in node.value]
            return replace(here, value=items)
        return here if node.tag == f"{TAG}null" and node.value else replace(here, value=node.value)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Entry]:
        own: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for name, value in node.value:
            entry = self.entry(str(name.value), value, name.start_mark.line + 1, depth + 1)
            if not isinstance(name, yaml.ScalarNode):
                raise entry.fault("a key must be a word. Quote a value that starts with a bracket")
            if name.tag == f"{TAG}merge":
                for source in entry.items():
                    merged = source.mapping() | merged
            elif entry.key in own:
                raise repeated(entry, own[entry.key])
            else:
                own[entry.key] = entry
        return merged | own


def repeated(entry: Entry, first: Entry) -> InputError:
    return entry.fault(
        f"is also given on line {first.line}. Keep one, or rename one. A sweep is a list, [a, b]",
        entry.key,
    )
