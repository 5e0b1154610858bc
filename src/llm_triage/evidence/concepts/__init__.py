"""Concept vectors (Hong et al. 2024): whether the neurons that spell the forget text moved."""

from pydantic import Field

from llm_triage.core.settings import Options
from llm_triage.evidence.kind import Kind


class ConceptOptions(Options):
    candidates: int = Field(default=16, ge=1)
    """Vectors that are tested with noise: those that promote the forget text's words most."""
    samples: int = Field(default=16, ge=2)
    """Forget samples, and as many adjacent ones, on which the noise is tested."""


KIND = Kind(
    name="concepts",
    position=47,
    help="Compare the concept vectors of the forget text with the base's.",
    options=ConceptOptions,
    fields=("concepts",),
    needs=("forget", "adjacent"),
)
