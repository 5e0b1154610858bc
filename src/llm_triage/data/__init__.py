"""From files to documents, from documents to samples, from samples to subsets. No torch."""
