"""How far each block's states moved (Xu et al. 2025, "Unlearning Isn't Deletion")."""

from pydantic import Field

from llm_triage.core.settings import Options
from llm_triage.evidence.kind import Kind


class DriftOptions(Options):
    tokens: int = Field(default=4096, ge=2)
    """The most tokens of each corpus whose states are compared."""


KIND = Kind(
    name="drift",
    position=45,
    help="Compare each block's states with the base's: CKA, principal components, centroid.",
    options=DriftOptions,
    fields=("drift",),
    needs=("forget",),
)
