"""A file a probe. Every subclass of `Probe` here is found by itself."""
