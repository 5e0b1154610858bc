"""The mathematics of an audit. Nothing here reads a file or prints."""
