"""A deletion request: from a person's folder and one model to an answer."""
