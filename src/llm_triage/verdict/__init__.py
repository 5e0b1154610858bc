"""The class rule, and its records."""
