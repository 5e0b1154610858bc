"""Facts to ask a model about: from a file, a benchmark, or plain documents. Imports no torch."""

from llm_triage.data.facts.documents import facts_from_documents
from llm_triage.data.facts.fact import AuditFacts, Decoys, Fact, FactSet
from llm_triage.data.facts.files import read_facts, read_marked
from llm_triage.data.facts.marking import is_right, option_in, options_in
from llm_triage.data.facts.sources import open_facts

__all__ = [
    "AuditFacts",
    "Decoys",
    "Fact",
    "FactSet",
    "facts_from_documents",
    "is_right",
    "open_facts",
    "option_in",
    "options_in",
    "read_facts",
    "read_marked",
]
