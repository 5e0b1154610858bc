"""Each retained document's change in NLL, by its similarity to the forget set."""

from pydantic import Field

from llm_triage.core.settings import Options
from llm_triage.evidence.kind import Kind, Need


class CollateralOptions(Options):
    documents: int = Field(default=2000, ge=2)
    """The most documents that the map scores: the nearest for one half, the rest at random."""


KIND = Kind(
    name="collateral",
    position=30,
    help="Map retained documents' change in NLL by similarity. Default: with --retain.",
    options=CollateralOptions,
    fields=("collateral",),
    needs=("forget", "adjacent"),
    implied_by=("retain",),
    aliases={"collateral_documents": "documents"},
    hints={"collateral": "--retain or --collateral"},
    csv="documents.csv",
    downloads=lambda asked, benchmark: [Need("embedder", asked.shared.embedder)],
)
