"""Every limit of size and nesting. The manual lists them, and a test keeps the two alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from llm_triage.errors import InputError


@dataclass
class Limit:
    what: str
    most: int
    unit: str
    hint: str

    @property
    def message(self) -> str:
        return f"{self.what} is over the limit of {self.most:,} {self.unit}. {self.hint}"

    def error(self, *subjects: object) -> InputError:
        return InputError(self.message, *subjects, reason="too-large")

    def check(self, size: float, *subjects: object) -> None:
        if size > self.most:
            raise self.error(*subjects)


DOCUMENT = Limit(
    "a line, a row, a document or a JSON file that is one object",
    64_000_000,
    "characters",
    "Break it up, or save the data as JSON lines",
)
JSON_LIST = Limit("a JSON file that is one list", 1_000_000_000, "characters", "Save JSON lines")
PRINTED_LIST = Limit(
    "a list in one cell, as Python or NumPy prints it", 2_000_000, "characters", "Save JSON lines"
)
NESTING = Limit("the nesting of JSON", 100, "levels", "Flatten it")
ALWAYS_UNPACKED_BYTES = 64_000_000
EXPANSION = Limit(  # prose gives 3 to 5
    f"what a file unpacks to, once past {ALWAYS_UNPACKED_BYTES // 10**6} MB,",
    200,
    "times its size",
    "If that is right, save it uncompressed",
)
ARCHIVE_BYTES = Limit(
    "what a zip archive or an Office file unpacks to", 4_000_000_000, "bytes", "Unpack it first"
)
ARCHIVE_FILES = Limit(
    "a zip archive, with the archives in it,", 100_000, "files", "Unpack it first"
)
ARCHIVE_DEPTH = Limit("the nesting of archives and attachments", 8, "levels", "Unpack it first")
SECRETS = Limit("a deletion request", 10_000, "secrets", "Make a request for each person")
FACTS = Limit("a table of facts", 100_000, "rows", "Give a sample of them")
STUDY_FILE = Limit("a study file", 500_000, "characters", "Name the study's YAML file")
STUDY_VALUES = Limit(  # aliases of aliases can name billions
    "a study file, with its aliases written out,", 20_000, "values", "Split it into several studies"
)
STUDY_NESTING = Limit("the nesting of a study file", 20, "levels", "Write the values out")
STUDY_RUNS = Limit("a study, over all its models and methods,", 10_000, "runs", "Shorten its lists")
FOLDER_DEPTH = 4
"""A folder of checkpoints is searched this far down. Deeper ones are named, and fail a gate."""


def depth(value: Any) -> int:
    """The levels of lists and dictionaries."""
    level, levels = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        levels += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return levels
