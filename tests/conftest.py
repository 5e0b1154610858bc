import gc
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models, one test process a core

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")
pytest_plugins = ["fixtures.contexts", "fixtures.demo", "fixtures.probed", "fixtures.runs"]
CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


gc.set_threshold(20_000)


def pytest_collection_modifyitems(items):
    """Files with long tests come first, and stay whole.

    So one worker trains the models while the other runs short tests, and neither ends alone.
    """
    long = {item.path for item in items if {"run_folder", "no_compiler"} & {*item.fixturenames}}
    items.sort(key=lambda item: item.path not in long)


def pytest_collection_finish():
    """The libraries' millions of objects never become garbage, so no collection need visit them."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def frozen_libraries():
    """Nor those that a file's tests import."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    caches = tmp_path_factory.getbasetemp() / "caches"  # mktemp lists all the earlier folders
    caches.mkdir(exist_ok=True)
    monkeypatch.setenv("LLM_TRIAGE_CACHE", tempfile.mkdtemp(dir=caches))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "config"))


@pytest.fixture(autouse=True)
def small_pictures(request, monkeypatch):
    """Only the tests of exports look at a PNG."""
    if request.path.name != "test_exports.py":
        monkeypatch.setattr("llm_triage.pipeline.report.export.PNG_SCALE", 0.25)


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
def run_folder(tmp_path_factory):
    """Of this run of the tests, which all workers share."""
    root = tmp_path_factory.getbasetemp()
    return root.parent if "PYTEST_XDIST_WORKER" in os.environ else root


@pytest.fixture(scope="session")
def shared_folder(run_folder):
    """For trained models. KNOWN_TRUTH may name one that outlasts a run."""
    return Path(os.environ.get("KNOWN_TRUTH") or run_folder / "known")


@pytest.fixture(scope="session")
def known(shared_folder):
    """See known_truth.py."""
    import known_truth

    return known_truth.known_set(shared_folder)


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


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS.split())
