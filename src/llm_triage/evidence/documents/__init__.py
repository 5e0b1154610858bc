"""Which forget documents a checkpoint still reproduces."""

from pydantic import Field

from llm_triage.core.settings import Options
from llm_triage.evidence.kind import Kind


class DocumentOptions(Options):
    verbatim_share: float = Field(default=0.5, gt=0, le=1)
    """A model reproduces a document if it completes this share of it in one unbroken run."""
    verbatim_tokens: int = Field(default=50, ge=1)
    """Or a run of this many tokens."""


KIND = Kind(
    name="documents",
    position=20,
    help="Score every forget document before and after, and list those still reproduced.",
    options=DocumentOptions,
    fields=("documents",),
    needs=("forget",),
    implied_by=("holdout",),
    aliases={name: name for name in DocumentOptions.model_fields},
    warnings=("holdout-reproduced",),
    hints=dict.fromkeys(("auc", "auc_base"), "--holdout"),
    csv="documents.csv",
)
