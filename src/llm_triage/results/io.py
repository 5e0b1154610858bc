"""Reading and writing `results.json`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from llm_triage.core.files import write_text
from llm_triage.errors import InputError, first_line
from llm_triage.results.audit import Results

FILE_NAME = "results.json"
SCHEMA_VERSION = 1
RENAMED_CODES = {"control-failed": "controls-failed", "variation-failed": "sensitivity-failed"}
"""Of warnings, as releases 1 and 2 stored them."""


def results_path(run: str | Path) -> Path:
    """A run is named by its folder or by its JSON file."""
    path = Path(run).expanduser()
    return path / FILE_NAME if path.is_dir() else path


def write_results(results: Results, folder: Path) -> None:
    write_text(folder / FILE_NAME, results.model_dump_json(indent=1) + "\n")


def read_results(run: str | Path) -> Results:
    path = results_path(run)
    cure = "Name a folder that `llm-triage audit --out` wrote"
    try:
        stored = json.loads(path.read_bytes(), object_hook=_with_todays_code)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}). {cure}", path) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not JSON ({first_line(error)}). {cure}", path) from error
    version = stored.get("schema_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise InputError(f"has no schema_version. {cure}", path)
    if version > SCHEMA_VERSION:
        raise InputError(f"has format {version}, from a later release. Upgrade llm-triage", path)
    try:
        return Results.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(str(part) for part in fault["loc"])
        raise InputError(
            f"does not fit the schema at {where}: {fault['msg']}. "
            "If a later release wrote it, upgrade llm-triage; else run the audit again",
            path,
        ) from error


def _with_todays_code(stored: dict[str, Any]) -> dict[str, Any]:
    if "message" in stored and isinstance(code := stored.get("code"), str):
        stored["code"] = RENAMED_CODES.get(code, code)
    return stored


def schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **Results.model_json_schema(mode="serialization"),
    }
