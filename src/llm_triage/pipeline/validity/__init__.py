"""How far a verdict holds: null interventions, checks of the partition, and other settings."""
