import os
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models, one test process a core

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LLM_TRIAGE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A tiny base model, two checkpoints and three corpora on disk. Read-only."""
    import tiny

    root = tmp_path_factory.mktemp("files")
    corpora = {role: str(root / f"{role}.txt") for role in tiny.WORDS}
    for role, path in corpora.items():
        Path(path).write_text("\n".join(tiny.texts(role)) + "\n")
    return SimpleNamespace(
        base=tiny.save(tiny.model(), root / "base"),
        full=tiny.save(tiny.nudged(tiny.model(), only=lambda n, w: "proj" in n), root / "full"),
        lora=tiny.save(tiny.adapter(tiny.model()), root / "lora"),
        corpora=corpora,
        flags=[word for role, path in corpora.items() for word in (f"--{role}", path)],
    )


@pytest.fixture(scope="session")
def known(tmp_path_factory):
    """See known_truth.py. KNOWN_TRUTH may name a folder that keeps the set between runs."""
    import known_truth

    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent  # which all the workers of one run share
    return known_truth.known_set(Path(os.environ.get("KNOWN_TRUTH") or root / "known"))


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""
    from llm_triage.cli import main

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        captured = capsys.readouterr()
        return SimpleNamespace(status=status, out=captured.out, err=captured.err)

    return run
