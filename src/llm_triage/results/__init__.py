"""The stored form of an audit: `results.json`, its schema, reading and writing."""
