import json
import shutil
from pathlib import Path

import pytest
import tiny
from safetensors.torch import load_file, save_file

import llm_triage


@pytest.fixture
def audit():
    """A small audit, by perplexity unless told otherwise."""

    def run(base, checkpoints, **options):
        options = {"metrics": "ppl", "cache": False, "tokenizer": tiny.tokenizer()} | options
        return llm_triage.audit(base, checkpoints, **tiny.corpora(4), **options, quiet=True)

    return run


@pytest.fixture
def said(audit):
    """The one checkpoint's warnings, by code."""

    def run(base, checkpoint, **options):
        found = audit(base, checkpoint, **options).checkpoints[0]
        return {warning.code: warning for warning in found.warnings}

    return run


@pytest.fixture
def copied(tmp_path):
    """A copy of a folder. `edit` gives the new content of its JSON or safetensors file `name`."""

    def copy(folder, name="", edit=None, to="copy"):
        copy = Path(shutil.copytree(folder, tmp_path / to))
        if name.endswith(".json"):
            (copy / name).write_text(json.dumps(edit(json.loads((copy / name).read_text()))))
        elif name:
            save_file(edit(load_file(Path(folder) / name)), copy / name, {"format": "pt"})
        return copy

    return copy
