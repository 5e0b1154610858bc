"""How shifts, behaviour and recovery go together across the checkpoints of one model."""

from llm_triage.evidence.kind import Kind

KIND = Kind(name="correlations", position=90, run_fields=("correlations",))
