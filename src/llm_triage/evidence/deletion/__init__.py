"""The answer to a deletion request. `deletion_requests/` measures it, with the knowledge probes."""

from llm_triage.evidence.kind import Kind

KIND = Kind(
    name="deletion",
    position=4,
    fields=("deletion",),
    hints={"deletion": "`llm-triage deletion`"},
)
