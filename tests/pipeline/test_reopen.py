import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import tiny

import llm_triage
from llm_triage.core.settings import Runtime
from llm_triage.errors import InputError
from llm_triage.pipeline.audit import run_audit
from llm_triage.pipeline.reopen import choose, open_run, reopen
from llm_triage.pipeline.report.share import anonymise
from llm_triage.results.io import read_results, write_results
from llm_triage.session.request import Selection

SMALL = {"metrics": ["cofi"], "samples": 4, "subsets": 2, "quiet": True}
RUNTIME = Runtime(quiet=True, cache=False, offline=True)


@pytest.fixture
def run(controlled, tmp_path):
    return shutil.copytree(controlled, tmp_path / "run")


@pytest.fixture(scope="module")
def made(files, tmp_path_factory):
    """A project folder with a run that was made from relative paths."""
    root = tmp_path_factory.mktemp("made") / "project"
    shutil.copytree(Path(files.base).parent, root)
    tiny.tokenizer(bos=False).save_pretrained(root / "words")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        llm_triage.audit(
            "base",
            {"a": "./full", "b": "lora"},
            forget="mine=forget.txt",
            adjacent="adj*.txt",
            generic="generic.txt",
            tokenizer="words",
            out="run",
            cache=False,
            **SMALL,
        )
    return root


@pytest.fixture
def project(made, tmp_path):
    copy = shutil.copytree(made, tmp_path / "project")
    results = read_results(copy / "run")
    results.inputs.directory = str(copy)
    write_results(results, copy / "run")
    return copy


def reopened(folder, runtime, names=()):
    run = open_run(folder)
    return reopen(run, Selection(), runtime, choose(run.results, names))


def test_another_working_directory_gives_the_same_numbers(made):
    request = reopened(made / "run", RUNTIME).request
    again = run_audit(replace(request, earlier=None, out=None)).results
    first = read_results(made / "run")
    assert again.protocol == first.protocol
    assert [c.corpora for c in again.checkpoints] == [c.corpora for c in first.checkpoints]


def test_a_moved_project_opens_from_its_new_place(project, monkeypatch):
    monkeypatch.chdir(project.rename(project.with_name("moved")))
    assert list(reopened("run", RUNTIME, ["b"]).checkpoints) == ["b"]


def test_a_benchmark_from_a_data_folder_opens_again(files, tmp_path, monkeypatch):
    (tmp_path / "data" / "tofu").mkdir(parents=True)
    for split, role in (("forget10", "forget"), ("retain90", "adjacent")):
        rows = [json.dumps({"question": text, "answer": text}) for text in tiny.texts(role)]
        (tmp_path / "data" / "tofu" / f"{split}.json").write_text("\n".join(rows))
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        where = {"benchmark": "tofu", "data_dir": "data", "generic": files.corpora["generic"]}
        llm_triage.audit(files.base, files.lora, out="run", **where, **SMALL)
    names = [corpus.name for corpus in reopened(tmp_path / "run", RUNTIME).corpora]
    assert names == ["forget10", "retain90", "generic"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: (p / "forget.txt").unlink(), "forget.txt: the audit read this, but it is gone"),
        (lambda p: shutil.rmtree(p / "full"), "full: the audit read this, but it is gone"),
        (lambda p: (p / "generic.txt").write_text("a new text"), "this corpus has changed"),
        (lambda p: tiny.save(tiny.model(seed=5), p / "base"), "this model has changed"),
        (lambda p: tiny.save(tiny.model(seed=5), p / "full"), "this checkpoint has changed"),
        (lambda p: tiny.tokenizer().save_pretrained(p / "words"), "the tokenizer or its chat"),
        (
            lambda p: write_results(*anonymise([read_results(p / "run")]), p / "run"),
            "does not record its models",
        ),
    ],
)
def test_a_changed_input_is_refused(project, damage, message):
    damage(project)
    with pytest.raises(InputError, match=message):
        reopened(project / "run", RUNTIME)


def test_python_objects_are_refused_by_name(files, tmp_path):
    corpora = files.corpora | {"forget": tiny.texts()}
    models = tiny.model(), {"mine": tiny.nudged(tiny.model())}
    llm_triage.audit(*models, tokenizer=tiny.tokenizer(), out=tmp_path, **corpora, **SMALL)
    with pytest.raises(InputError, match="was a Python object") as caught:
        reopened(tmp_path, RUNTIME)
    assert caught.value.subjects == ["base", "tokenizer", "mine", "forget"]


def test_an_unknown_checkpoint_or_an_earlier_copy_is_refused(project):
    with pytest.raises(InputError, match="no such checkpoint"):
        reopened(project / "run", RUNTIME, ["c"])
    earlier = shutil.copy(project / "run" / "results.json", project / "run" / "results.1.json")
    with pytest.raises(InputError, match="Name the folder"):
        reopened(earlier, RUNTIME)


def test_two_results_of_one_folder_keep_each_others_additions(project):
    first, second = (llm_triage.load(project / "run") for _ in range(2))
    first.measure("drift", quiet=True)
    second.measure("documents", quiet=True)
    saved = read_results(project / "run")
    assert saved == second.results and all(c.drift and c.documents for c in saved.checkpoints)
    del saved.checkpoints[0]
    write_results(saved, project / "run")
    with pytest.raises(InputError, match="another audit has replaced"):
        first.measure("drift")
