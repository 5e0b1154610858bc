"""A deletion request: picking the adjacent corpus from a pile, and scoring each document."""
