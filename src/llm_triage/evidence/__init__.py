"""One folder for each kind of evidence."""
