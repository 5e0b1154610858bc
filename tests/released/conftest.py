"""What a release promised, tested through the command line and `llm_triage.__all__` alone.

Files under data/released are added to, and never edited. `record.py` there wrote them.
"""

import json
import shutil
from pathlib import Path

import pytest

RELEASED = Path(__file__).parents[1] / "data" / "released"


@pytest.fixture
def release():
    return RELEASED / "1"


@pytest.fixture
def second():
    return RELEASED / "2"


@pytest.fixture
def pinned(release):
    """`pinned("flag audit")` maps each flag of that command to what was recorded of it."""
    surface = json.loads((release / "surface.json").read_text())

    def entries(kind):
        found = {
            key.removeprefix(kind).strip(): value
            for key, value in surface.items()
            if f"{key} ".startswith(f"{kind} ")
        }
        assert found, f"nothing was recorded as {kind}"
        return found

    return entries


@pytest.fixture
def project(release, tmp_path, monkeypatch):
    """The working directory: a copy of the models, corpora and runs that the release left."""
    folder = shutil.copytree(release / "project", tmp_path / "project")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("LLM_TRIAGE_CACHE", str(folder / "cache"))
    return folder
