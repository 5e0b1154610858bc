"""What a later command needs to open a run's models and corpora again."""

from __future__ import annotations

from typing import Annotated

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
    in_memory: list[str]
    """Which of base and tokenizer were Python objects."""
    samples_fingerprint: str
    """Of the token ids of every subset."""
