"""The scores of TOFU and MUSE, which --behaviour adds with those benchmarks."""

from llm_triage.evidence.kind import Kind

KIND = Kind(
    name="scores",
    position=70,
    fields=("scores",),
    implied_by=("behaviour",),
    warnings=("scores-other-forget-set", "prompts-cut"),
    hints={"scores": "--behaviour, with --benchmark tofu or muse"},
)
