"""The names, addresses and numbers in a person's documents, and values that look like them."""
