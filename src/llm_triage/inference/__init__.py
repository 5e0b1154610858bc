"""Running a model without gradients: batches, token scores, generation and hooks."""
