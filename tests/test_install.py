"""A first install. It downloads every dependency, so it runs only where it is asked for."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import llm_triage

ROOT = Path(__file__).parents[1]
FILES = ("Makefile", "pyproject.toml", "constraints.txt", "README.md", "LICENSE")
PROGRAMS = ("make", "touch", "uname")  # all that the PATH holds, so no compiler can be found


@pytest.mark.skipif(not os.getenv("TEST_INSTALL"), reason="set TEST_INSTALL=1 to install afresh")
def test_case_23_install_and_demo_need_no_compiler_and_no_gpu(tmp_path):
    clone, programs = tmp_path / "clone", tmp_path / "bin"
    shutil.copytree(ROOT / "src", clone / "src")
    for name in FILES:
        shutil.copy(ROOT / name, clone)
    programs.mkdir()
    for name in PROGRAMS:
        (programs / name).symlink_to(shutil.which(name))
    environment = {k: v for k, v in os.environ.items() if k not in ("CC", "CXX", "PYTHONPATH")}
    environment |= {"PATH": str(programs), "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    environment["PIP_ONLY_BINARY"] = ":all:"  # nor a wheel that was compiled here earlier

    command = ["make", "demo", f"PYTHON={sys.executable}", "DEMO_OPTIONS=--model tiny"]
    made = subprocess.run(command, cwd=clone, env=environment, capture_output=True, text=True)

    assert made.returncode == 0, made.stderr[-3000:]
    result = llm_triage.load(clone / "runs" / "demo")
    assert [checkpoint.status for checkpoint in result.checkpoints] == ["ok"] * 3
    assert (clone / "runs" / "demo" / "report.html").exists()
    shutil.rmtree(clone)  # pytest would keep its gigabytes
