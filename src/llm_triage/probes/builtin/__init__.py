"""A file a probe. Every subclass of `Probe` with a name is found here."""
