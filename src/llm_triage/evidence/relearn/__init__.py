"""The fixed-budget relearning attack. Only copies in memory are trained."""

from llm_triage.evidence.kind import Kind
from llm_triage.evidence.relearn.record import Attack


class RelearnOptions(Attack):
    held_out: bool = False
    """Score the unseen half of the forget corpus, even if the audit had questions."""


KIND = Kind(
    name="relearn",
    position=80,
    help="Fine-tune a copy of each checkpoint on a little forget text, and see what comes back.",
    options=RelearnOptions,
    fields=("relearning",),
    needs=("forget", "adjacent", "generic"),
    # Stored runs may hold relearn-skipped, which a new attack takes away.
    warnings=("relearn-skipped", "relearn-merged-narrow", "lopsided-answers", "prompts-cut"),
    hints={"relearning": "`llm-triage relearn`"},
)
