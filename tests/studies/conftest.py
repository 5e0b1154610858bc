import gc
import json
import shutil
from pathlib import Path

import pytest

STUDY = """\
version: 1
models:
  tiny: base
data:
  forget: forget.txt
  adjacent: adjacent.txt
  generic: generic.txt
unlearn:
  steps: 2
  layer: 0
methods:
  ga: {lr: 1e-2}
  npo:
    lr: [1e-3, 2e-2]
audit:
  metrics: cofi
  samples: 4
  subsets: 2
report:
  formats: html
"""


class Project:
    """A study file beside its model and corpora, away from the working directory."""

    def __init__(self, folder, cli):
        self.folder, self.cli = folder, cli
        self.file, self.out = folder / "study.yaml", folder / "runs" / "study"
        self.file.write_text(STUDY)

    def edit(self, old, new):
        text = self.file.read_text()
        assert old in text
        self.file.write_text(text.replace(old, new, 1))

    def add(self, lines):
        self.file.write_text(self.file.read_text() + lines + "\n")

    def line_of(self, text):
        return self.file.read_text().partition(text)[0].count("\n") + 1

    def run(self, *flags, status=0):
        done = self.cli("study", self.file, "--json", *flags)
        assert done.status == status, done.err
        return json.loads(done.out)

    def states(self, *flags, status=0):
        (row,) = self.run(*flags, status=status)["models"]
        items = [*filter(None, [row["finetuning"]]), *row["checkpoints"]]
        return {item["name"]: item["state"] for item in items}

    def results(self, model="tiny"):
        return json.loads((self.out / "audits" / model / "results.json").read_text())


@pytest.fixture
def project(tmp_path, files, cli):
    folder = tmp_path / "my project"
    shutil.copytree(files.base, folder / "base")
    for path in map(Path, files.corpora.values()):
        shutil.copy(path, folder)
    gc.freeze()  # a study collects garbage after each run, which is slow with torch imported
    yield Project(folder, cli)
    gc.unfreeze()
