"""Saved work, found by content."""
