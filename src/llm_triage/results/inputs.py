"""What a later command needs to open a run's models and corpora again."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from llm_triage.core.records import Record
from llm_triage.core.settings import PRIVATE, Role


class Inputs(Record):
    """The sources of the base, the checkpoints and the corpora are in their own records."""

    directory: Annotated[str, PRIVATE]
    """The working directory, which relative paths start from."""
    given_roles: list[Role]
    """The roles that were named. The others came from the benchmark or the default."""
    data_dir: Annotated[str | None, PRIVATE] = None
    tokenizer: Annotated[str | None, PRIVATE] = None
    holdout: Annotated[list[str], PRIVATE] = Field(default_factory=list)
    """As --holdout takes them."""
    in_memory: list[str]
    """Which of base, tokenizer and holdout were Python objects."""
    samples_fingerprint: str
    """Of the token ids of every subset."""


def is_in_memory(source: str) -> bool:
    """Whether a corpus with this source was a Python object."""
    return source.endswith("memory>")
