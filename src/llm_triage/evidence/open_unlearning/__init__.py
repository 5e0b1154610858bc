"""The scores that OpenUnlearning saved beside a checkpoint. Opening it reads them."""

from llm_triage.evidence.kind import Kind

KIND = Kind(
    name="open_unlearning",
    position=50,
    fields=("open_unlearning",),
    hints={"open_unlearning": "OpenUnlearning's score files beside the checkpoint"},
)
