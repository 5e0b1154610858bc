"""How often each measure is wrong, on checkpoints whose truth is known."""
