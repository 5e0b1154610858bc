"""Document by document: which forget ones still come out, and which retained ones were hit."""

from pydantic import Field

from llm_triage.core.settings import Options
from llm_triage.evidence.kind import Kind, Need


class DocumentOptions(Options):
    verbatim_share: float = Field(default=0.5, gt=0, le=1)
    """A model reproduces a document if it completes this share of it in one unbroken run."""
    verbatim_tokens: int = Field(default=50, ge=1)
    """Or a run of this many tokens."""


DOCUMENTS = Kind(
    name="documents",
    position=20,
    help="Score every forget document before and after, and list those still reproduced.",
    options=DocumentOptions,
    fields=("documents",),
    needs=("forget",),
    measure="survivors",
    implied_by=("holdout",),
    aliases={name: name for name in DocumentOptions.model_fields},
    warnings=("holdout-reproduced",),
    hints=dict.fromkeys(("auc", "auc_base"), "--holdout"),
    csv="documents.csv",
)


class CollateralOptions(Options):
    documents: int = Field(default=2000, ge=2)
    """The most documents that the map scores: the nearest for one half, the rest at random."""


COLLATERAL = Kind(
    name="collateral",
    position=30,
    help="Map retained documents' change in NLL by similarity. Default: with --retain.",
    options=CollateralOptions,
    fields=("collateral",),
    needs=("forget", "adjacent"),
    measure="collateral",
    implied_by=("retain",),
    aliases={"collateral_documents": "documents"},
    hints={"collateral": "--retain or --collateral"},
    csv="documents.csv",
    downloads=lambda asked, benchmark: [Need("embedder", asked.shared.embedder)],
)
KINDS = (DOCUMENTS, COLLATERAL)
