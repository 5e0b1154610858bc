"""Other authors' measures of unlearning, for comparison. None of them decides a finding."""

from typing import Any

from pydantic import Field

from llm_triage.core.settings import Options
from llm_triage.evidence.kind import Kind


class DriftOptions(Options):
    tokens: int = Field(default=4096, ge=2)
    """The most tokens of each corpus whose states are compared."""


class DepthOptions(Options):
    facts: Any = None
    """A table of forget facts. Default: that of --facts, else facts from the forget documents."""
    max_facts: int = Field(default=100, ge=2)
    """The most facts that are scored."""


class ConceptOptions(Options):
    candidates: int = Field(default=16, ge=1)
    """Vectors that are tested with noise: those that promote the forget text's words most."""
    samples: int = Field(default=16, ge=2)
    """Forget samples, and as many adjacent ones, on which the noise is tested."""


class ConnectivityOptions(Options):
    points: int = Field(default=7, ge=3)
    """Points on the line, with its two ends."""
    samples: int = Field(default=32, ge=1)
    """Forget samples, and as many adjacent ones, that are scored at each point."""


KINDS = (
    Kind(
        name="drift",
        position=45,
        help="Compare each block's states with the base's: CKA, principal components, centroid.",
        options=DriftOptions,
        fields=("drift",),
        needs=("forget",),
        measure="drift",
    ),
    Kind(
        name="depth",
        position=46,
        help="The Unlearning Depth Score, by activation patching. Needs --reference.",
        options=DepthOptions,
        fields=("depth",),
        measure="depth",
    ),
    Kind(
        name="concepts",
        position=47,
        help="Compare the concept vectors of the forget text with the base's.",
        options=ConceptOptions,
        fields=("concepts",),
        needs=("forget", "adjacent"),
        measure="concepts",
    ),
    Kind(
        name="connectivity",
        position=48,
        help="Measure the loss on the straight line from each checkpoint to the base.",
        options=ConnectivityOptions,
        fields=("connectivity",),
        needs=("forget", "adjacent"),
        measure="connectivity",
        warnings=("no-line",),
    ),
)
