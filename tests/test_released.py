"""What a release stored opens whole. Files under data/released are added to, and never edited."""

import json
import shutil
from pathlib import Path

import pytest

import llm_triage
from llm_triage.studies.grid import variants
from llm_triage.studies.reader import read_study

RELEASES = sorted((Path(__file__).parent / "data" / "released").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def test_results_keep_every_value_and_make_a_report(release, cli, tmp_path):
    stored = dict(leaves(json.loads((release / "results.json").read_text())))
    opened = dict(leaves(llm_triage.load(release).to_dict()))
    assert len(stored) > 1000 and stored.items() <= opened.items()
    assert cli("report", release, "--out", tmp_path, "--formats", "html,csv").status == 0


def test_a_study_file_gives_its_grid(release):
    study = read_study(release / "study.yaml")
    assert len(variants(study, study.models[0])) == 20


def test_a_checkpoints_record_gives_its_tags(release, files, tmp_path):
    record = shutil.copy(release / "llm_triage.json", shutil.copytree(files.lora, tmp_path / "gd"))
    result = llm_triage.audit(files.base, tmp_path / "gd", metrics="ppl", **files.corpora)
    assert result["gd"].tags == json.loads(Path(record).read_text())["tags"]
