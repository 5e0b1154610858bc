"""A first install. It downloads dependencies, so it runs only where it is asked for."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import llm_triage

ROOT = Path(__file__).parents[1]
FILES = ("Makefile", "pyproject.toml", "constraints.txt", "README.md", "LICENSE")
PROGRAMS = ("make", "touch", "uname")  # all that the PATH holds, so no compiler can be found
LENT = re.compile(r"torch|triton|(nvidia|cuda)[-_].*")
"""These gigabytes are not unpacked a second time. They must have come as published wheels."""


@pytest.fixture
def no_compiler(tmp_path):
    """The environment of a machine with no compiler and no GPU."""
    programs, lent = tmp_path / "bin", tmp_path / "lent"
    programs.mkdir()
    for name in PROGRAMS:
        (programs / name).symlink_to(shutil.which(name))
    lent.mkdir()
    for package in metadata.distributions():
        if LENT.fullmatch(package.name):
            assert re.search(r"Tag: .*-(any|(many|musl|mac)\w+)", package.read_text("WHEEL"))
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (lent / top).exists():
                    (lent / top).symlink_to(package.locate_file(top))
    dropped = ("CC", "CXX", "PYTHONDONTWRITEBYTECODE")
    environment = {k: v for k, v in os.environ.items() if k not in dropped}
    environment |= {"PATH": str(programs), "PYTHONPATH": str(lent), "CUDA_VISIBLE_DEVICES": ""}
    environment["PIP_ONLY_BINARY"] = ":all:"  # nor a wheel that was compiled here earlier
    environment["PIP_COMPILE"] = "false"  # few of the installed modules are ever imported
    return environment


@pytest.mark.skipif(not os.getenv("TEST_INSTALL"), reason="set TEST_INSTALL=1 to install afresh")
def test_case_23_install_and_demo_need_no_compiler_and_no_gpu(no_compiler, tmp_path):
    clone, environment = tmp_path / "clone", no_compiler
    shutil.copytree(ROOT / "src", clone / "src")
    for name in FILES:
        shutil.copy(ROOT / name, clone)

    command = ["make", "demo", f"PYTHON={sys.executable}", "DEMO_OPTIONS=--model tiny"]
    made = subprocess.run(command, cwd=clone, env=environment, capture_output=True, text=True)

    assert made.returncode == 0, made.stderr[-3000:]
    result = llm_triage.load(clone / "runs" / "demo")
    assert [checkpoint.status for checkpoint in result.checkpoints] == ["ok"] * 3
    assert (clone / "runs" / "demo" / "report.html").exists()

    def run(*words, cwd=clone):
        done = subprocess.run(
            words,
            cwd=cwd,
            env=environment | {"PATH": os.environ["PATH"]},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    # The same environment then takes the package as a wheel, and from git.
    python, elsewhere = clone / ".venv" / "bin" / "python", tmp_path / "elsewhere"
    shutil.copytree(clone / "runs", elsewhere / "runs")  # the models need no second training
    run("git", "init")
    run("git", "add", "src", *FILES)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "All")
    run(python, "-m", "pip", "wheel", "--no-deps", ".")
    for source in (*clone.glob("*.whl"), f"git+{clone.as_uri()}"):
        run(python, "-m", "pip", "install", "--no-deps", "--force-reinstall", source)
        home = run(python, "-c", "import llm_triage; print(llm_triage.__file__)", cwd=elsewhere)
        assert "site-packages" in home
        (elsewhere / "runs" / "demo" / "report.html").unlink()
        run(python.with_name("llm-triage"), "demo", "--model", "tiny", cwd=elsewhere)
        assert "trade-off" in (elsewhere / "runs" / "demo" / "report.html").read_text()
    shutil.rmtree(clone)  # pytest would keep it
