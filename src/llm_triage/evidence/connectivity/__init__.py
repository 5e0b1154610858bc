"""Mode connectivity: the loss along the straight line from a checkpoint to the base."""

from pydantic import Field

from llm_triage.core.settings import Options
from llm_triage.evidence.kind import Kind


class ConnectivityOptions(Options):
    points: int = Field(default=7, ge=3)
    """Points on the line, with its two ends."""
    samples: int = Field(default=32, ge=1)
    """Forget samples, and as many adjacent ones, that are scored at each point."""


KIND = Kind(
    name="connectivity",
    position=48,
    help="Measure the loss on the straight line from each checkpoint to the base.",
    options=ConnectivityOptions,
    fields=("connectivity",),
    needs=("forget", "adjacent"),
    warnings=("no-line",),
)
