"""The options of `deletion`. None of this needs torch."""

from __future__ import annotations

import re
from typing import Any

from pydantic import Field, field_validator

from llm_triage.core.settings import Dtype, Options
from llm_triage.probes.record import Effort
from llm_triage.training.options import Texts


class DeletionOptions(Options):
    name: Texts = None
    """The person's name, as the files spell it. Repeat it for more. Default: found in them."""
    secrets: Any = None
    """A text file of further values that must be gone, one a line."""
    pattern: Texts = None
    """A regular expression for further secrets, such as 'EMP-[0-9]+'. Repeat it for more."""
    public: Any = None
    """A text file of values or sentences that are no secret, such as your phone, one a line."""
    accept_left_out: bool = False
    """Allow no-trace though files were not read in full. The page still names them."""
    effort: Effort = "full"
    """light leaves out the probes that train, so it cannot give no-trace."""
    inseparable_adapters: bool = False
    """Say that nobody gets the model without its adapter. Otherwise an adapter cannot pass."""
    look_alikes: int = Field(default=63, ge=15, le=4095)
    """The made-up values among which each number is ranked."""
    samples: int = Field(default=2, ge=0)
    """Replies sampled for two of each value's prompts, besides the likeliest."""
    encoding: str | None = None
    """The text files' encoding. Default: detected."""
    dtype: Dtype = "auto"
    """The type that the model runs in. auto: bfloat16 on a GPU that has it, else float32."""
    seed: int = Field(default=0, ge=0)
    """Seeds the look-alikes and the samples."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, patterns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for pattern in patterns or ():
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"it is not a regular expression ({error})") from error
        return patterns

    @field_validator("name")
    @classmethod
    def _has_letters(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if not all(any(map(str.isalpha, name)) for name in names or ()):
            raise ValueError("a name needs letters")
        return names
