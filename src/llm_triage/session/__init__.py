"""The opened models, corpora, cache and devices of one run."""
