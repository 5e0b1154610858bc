"""Facts to ask a model about: from a file, a benchmark, or plain documents. Imports no torch."""

from llm_triage.data.facts.documents import facts_from_documents
from llm_triage.data.facts.fact import AuditFacts, Decoys, Fact, FactSet
from llm_triage.data.facts.files import read_facts
from llm_triage.data.facts.sources import open_facts

__all__ = [
    "AuditFacts",
    "Decoys",
    "Fact",
    "FactSet",
    "facts_from_documents",
    "open_facts",
    "read_facts",
]
