"""After --retain: would the next documents out have given the same class?"""

from llm_triage.evidence.kind import Kind, Need

KIND = Kind(
    name="next_band",
    position=40,
    fields=("next_band",),
    implied_by=("retain",),
    needs=("shifts",),
    hints={"next_band": "--retain, with enough text for two bands"},
    downloads=lambda asked, benchmark: [Need("embedder", asked.shared.embedder)],
)
