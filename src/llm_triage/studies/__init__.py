"""A grid of models and methods from one YAML file: read it, check it, train, audit and report."""
