"""A deletion request: from a person's files and one model to an answer."""

from llm_triage.evidence.kind import Kind

KIND = Kind(
    name="deletion",
    position=4,
    package=__name__,
    fields=("deletion",),
    hints={"deletion": "`llm-triage deletion`"},
)
