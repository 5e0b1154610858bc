"""An audit with controls, made once."""

import shutil

import pytest
import tiny

import llm_triage


@pytest.fixture(scope="session")
def controlled(files, tmp_path_factory):
    """The folder of a run of `full` and `lora` with controls and a reference. Read-only."""
    root = tmp_path_factory.mktemp("controlled")
    reference = tiny.save(tiny.nudged(tiny.model(), 0.02, seed=7), root / "retain-only")
    llm_triage.audit(
        files.base,
        [files.full, files.lora],
        **files.corpora,
        metrics=["cofi", "ppl"],
        samples=8,
        subsets=2,
        max_length=32,
        controls=True,
        reference=reference,
        out=root / "run",
        cache=False,
        quiet=True,
    )
    return root / "run"


@pytest.fixture
def run(controlled, tmp_path):
    return shutil.copytree(controlled, tmp_path / "run")
