"""Prints the JSON Schema of `results.json`."""

import json

from llm_triage.results.io import schema

print(json.dumps(schema(), indent=1, ensure_ascii=False))
