"""A researcher's own method by name, and a study from Python."""

import json
import sys

import pytest

import llm_triage
from llm_triage import InputError

METHOD = """\
from pathlib import Path

import llm_triage
from own_helper import SCALE

(Path(__file__).parent / "imported").touch()


class Flatten(llm_triage.Method):
    lr = 1e-2
    beta = 1.0

    def forget_loss(self, learner, batch):
        return -SCALE * self.beta * learner.logits(batch).log_softmax(-1).mean()


class Needy(Flatten):
    def __init__(self, width):
        self.width = width
"""


@pytest.fixture
def code(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (project.folder / "own_method.py").write_text(METHOD)
    (project.folder / "own_helper.py").write_text("SCALE = 1\n")
    project.edit("  layer: 0\n", "")
    project.edit("ga: {lr: 1e-2}\n  npo:\n    lr: [1e-3, 2e-2]", "own_method.py:Flatten: {beta: 2}")
    yield project.folder
    for name in ("own_method", "own_helper"):
        sys.modules.pop(name, None)


def first_loss(folder):
    return json.loads((folder / "losses.jsonl").read_text().splitlines()[0])["forget"]


@pytest.mark.parametrize("spec", ["own_method:Flatten", "own_method.py:Flatten"])
def test_from_python_and_the_command_line(code, cli, monkeypatch, spec):
    monkeypatch.chdir(code)
    options = {"forget": "forget.txt", "retain": "adjacent.txt", "steps": 1}
    first = llm_triage.unlearn(spec, "base", out="first", **options)
    command = ["unlearn", spec, "base", *(f"--{key}={value}" for key, value in options.items())]
    assert "already holds" in cli(*command, "--out", "first").err

    (code / "own_helper.py").write_text("SCALE = 3\n")
    assert "other settings (code)" in cli(*command, "--out", "first").err
    assert cli(*command, "--out", "second").status == 0
    assert first_loss(code / "second") == pytest.approx(3 * first_loss(first))


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("own_method:Flaten", "Did you mean Flatten"),
        ("own_method:Path", "no subclass of llm_triage.Method"),
        ("own_method:Needy", "without arguments"),
        ("own_methd:Flatten", "No module named 'own_methd'"),
        ("gone.py:Flatten", "No such file"),
        ("own_method.py", "FILE.py:CLASS"),
        ("raises.py:Flatten", r"raises.py:2: cannot be imported \(ZeroDivisionError"),
        ("broken.py:Flatten", "SyntaxError.*line 1"),
    ],
)
def test_what_cannot_be_imported(code, monkeypatch, spec, said):
    monkeypatch.chdir(code)
    (code / "raises.py").write_text("\n1 / 0\n")
    (code / "broken.py").write_text("class (\n")
    with pytest.raises(InputError, match=said):
        llm_triage.unlearn(spec, "base", forget="forget.txt", out="out")


def test_only_the_command_lets_a_study_import(code, project):
    line = project.line_of("own_method.py")
    for command in (["study"], ["study", "--dry-run"], ["fetch", "study"]):
        done = project.cli(*command, project.file)
        assert done.status == 2
        assert done.err.startswith(f"error: {project.file}:{line}") and "--allow-code" in done.err
    text = project.file.read_text()
    for grant in ("allow_code: true", "runtime: {allow_code: true}"):
        project.file.write_text(text + grant)
        with pytest.raises(InputError, match="no such key"):
            llm_triage.study(project.file)
    assert not (code / "imported").exists()
    project.file.write_text(text)
    assert project.cli("fetch", "study", project.file, "--allow-code").status == 0
    assert (code / "imported").exists()


@pytest.mark.parametrize("key", ["trust_remote_code", "allow_pickle"])
def test_a_file_that_trusts_a_model_is_honoured_with_a_warning(project, key):
    project.add(f"runtime: {{{key}: true}}")
    done = project.cli("study", project.file, "--dry-run")
    assert done.status == 0
    assert f"warning: {project.file}:{project.line_of(key)}, {key}" in done.err
    assert key not in project.cli("study", project.file, "--dry-run", "--allow-code").err


def test_a_study_from_python_trains_again_after_an_edit_of_the_code(code, project):
    def state():
        return project.states("--dry-run", "--allow-code")["Flatten"]

    outcome = llm_triage.study(str(project.file), model="tiny", allow_code=True)
    assert not outcome.failures
    assert outcome["tiny"].to_dict() == project.results()
    assert outcome["tiny"]["Flatten"].tags.items() >= {"method": "Flatten", "beta": 2}.items()
    with pytest.raises(KeyError, match="Did you mean tiny"):
        outcome["tin"]
    (code / "own_method.py").write_text("# a comment\n" + METHOD)
    assert state() == "done before"
    (code / "own_method.py").write_text(METHOD.replace("-SCALE", "+SCALE"))
    assert state() == "to do"
    (code / "own_method.py").write_text(METHOD)
    assert state() == "done before"
    (code / "own_helper.py").write_text("SCALE = 2\n")
    assert state() == "to do"


def test_a_study_imports_no_probe_unless_it_is_allowed(code):
    study = code / "probing.yaml"
    study.write_text(
        "version: 1\n"
        "data: {forget: forget.txt, adjacent: adjacent.txt, generic: generic.txt}\n"
        "models: {tiny: base}\nmethods: [ga]\n"
        f"evidence: {{knowledge: {{probes: '{code}/own_method.py:Flatten'}}}}\n"
    )
    with pytest.raises(InputError, match="this probe is code to import"):
        llm_triage.study(study, dry_run=True)
    assert not (code / "imported").exists()
