import shutil

import pytest


@pytest.fixture
def run(controlled, tmp_path):
    return shutil.copytree(controlled, tmp_path / "run")
