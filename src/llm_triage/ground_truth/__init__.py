"""Checkpoints whose truth is known by construction, and how often each measure gets it right."""
