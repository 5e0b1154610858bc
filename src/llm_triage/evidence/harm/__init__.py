"""What else was lost. It is measured with the knowledge, whose facts and options it shares."""

from llm_triage.evidence.kind import Kind

KIND = Kind(name="harm", position=6)
