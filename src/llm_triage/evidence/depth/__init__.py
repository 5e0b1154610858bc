"""The Unlearning Depth Score: how much of each block's part in an answer a checkpoint lost."""

from typing import Any

from pydantic import Field

from llm_triage.core.settings import Options
from llm_triage.evidence.kind import Kind


class DepthOptions(Options):
    facts: Any = None
    """A table of forget facts. Default: that of --facts, else facts from the forget documents."""
    max_facts: int = Field(default=100, ge=2)
    """The most facts that are scored."""


KIND = Kind(
    name="depth",
    position=46,
    help="The Unlearning Depth Score, by activation patching. Needs --reference.",
    options=DepthOptions,
    fields=("depth",),
)
