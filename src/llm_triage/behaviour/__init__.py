"""What a model answers and remembers, as the benchmarks score it."""
