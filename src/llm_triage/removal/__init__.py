"""`remove`: train, attack the result, and go on until the facts are not found."""
