"""Running a study, stopping it, and running it again after an edit."""

import json
import shlex
import shutil

import pytest
import tiny
from filelock import FileLock

from llm_triage.studies import training
from llm_triage.training import loop

NAMES = ["ga", "npo_lr0.001", "npo_lr0.02"]


def stored(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shifts(results):
    return {c["name"]: [corpus["cofi"] for corpus in c["corpora"]] for c in results["checkpoints"]}


def test_it_gives_what_the_commands_give(project, files, tmp_path):
    project.add("finetune: {lr: 1e-2, steps: 2, accumulate: 1}")
    assert project.states() == dict.fromkeys(["finetune", *NAMES], "trained")
    forget, adjacent = files.corpora["forget"], files.corpora["adjacent"]
    taught, npo, run = (tmp_path / name for name in ("taught", "npo", "run"))
    for command in (
        f"finetune {files.base} --data {forget} --data {adjacent} --out {taught} "
        "--lr 1e-2 --steps 2 --accumulate 1",
        f"unlearn npo {taught} --forget {forget} --retain {adjacent} --out {npo} "
        "--lr 2e-2 --steps 2",
        f"audit {taught} {npo} {' '.join(files.flags)} --out {run} "
        "--metrics cofi --samples 4 --subsets 2 --no-cache",
    ):
        assert project.cli(*command.split()).status == 0
    by_hand = shifts(json.loads((run / "results.json").read_text()))["npo"]
    assert shifts(project.results())["npo_lr0.02"] == by_hand
    assert by_hand[0]["mean"] > 0


def test_an_edit_redoes_only_what_it_affects_and_destroys_nothing(project):
    assert project.states("--dry-run") == dict.fromkeys(NAMES, "to do")
    assert not project.out.exists()
    project.run()
    first, trained = project.results(), stored(project.out / "trained")
    audit = project.out / "audits" / "tiny"

    project.edit("steps: 2", "steps: 2\n  seed: 42  # the default")
    project.edit("layer: 0", "layer: 1")  # which no method reads without noise
    project.add("runtime: {gradient_checkpointing: true}")
    assert project.states() == dict.fromkeys(NAMES, "done before")
    assert project.results()["work"]["units_computed"] == [0]
    assert not (audit / "results.1.json").exists()

    project.edit("2e-2]", "3e-2]")
    kept = dict.fromkeys(NAMES[:2], "done before")
    assert project.states("--dry-run") == kept | {"npo_lr0.03": "to do"}
    assert project.states() == kept | {"npo_lr0.03": "trained"}
    assert shifts(json.loads((audit / "results.1.json").read_text())) == shifts(first)
    assert trained.items() <= stored(project.out / "trained").items()

    project.edit("3e-2]", "2e-2]")
    project.edit("tiny: base", "renamed: base")
    project.edit("samples: 4", "samples: 5")
    (project.folder / "generic.txt").write_text("\n".join(tiny.texts("generic", seed=1)))
    assert project.states("--dry-run") == dict.fromkeys(NAMES, "done before")

    (project.folder / "adjacent.txt").write_text("\n".join(tiny.texts("adjacent", seed=1)))
    assert project.states("--dry-run") == dict.fromkeys(NAMES, "to do") | {"ga": "done before"}
    tiny.save(tiny.model(seed=1), project.folder / "base")
    assert project.states("--dry-run") == dict.fromkeys(NAMES, "to do")


def test_a_stopped_study_resumes_inside_a_run(project, monkeypatch):
    project.add("runtime: {resume_every: 0}")
    project.run("--out", project.folder / "whole")
    whole = json.loads((project.folder / "whole/audits/tiny/results.json").read_text())
    run, steps = loop.Loop.run, []

    def stopping(self, label, after_step):
        def hook(done):
            after_step(done)
            steps.append(done)
            if len(steps) == 3:
                raise KeyboardInterrupt

        return run(self, label, hook)

    monkeypatch.setattr(loop.Loop, "run", stopping)
    assert project.cli("study", project.file).status == 130
    assert project.states() == dict.fromkeys(NAMES, "trained") | {"ga": "done before"}
    assert steps == [1, 2, 1, 2, 1, 2]
    assert shifts(project.results()) == shifts(whole)


def test_a_failure_stops_nothing_else_and_is_tried_again(project, monkeypatch):
    broken = tiny.model()
    broken.model.norm.weight.data[0] = float("nan")
    tiny.save(broken, project.folder / "broken")
    project.edit("tiny: base", "broken: {source: broken, finetune: {steps: 1}}\n  tiny: base")
    unlearn = training.unlearn

    def failing(method, *given, **options):
        if method.name == "ga":
            raise RuntimeError("a kernel fell over")
        return unlearn(method, *given, **options)

    monkeypatch.setattr(training, "unlearn", failing)
    first, second = project.run(status=1)["models"]
    assert [error["code"] for error in first["errors"]] == ["non-finite"]
    states = {c["name"]: (c["state"], bool(c["label"])) for c in second["checkpoints"]}
    assert states == dict.fromkeys(NAMES, ("trained", True)) | {"ga": ("failed", False)}
    page = (project.out / "report.html").read_text()
    assert "a kernel fell over" in page
    assert "is missing from this report" in page

    monkeypatch.undo()
    states = project.states("--model", "tiny")
    assert states == dict.fromkeys(NAMES, "done before") | {"ga": "trained"}


def test_models_are_joined_with_checkpoints_made_elsewhere(project, files):
    tiny.save(tiny.model(seed=2), project.folder / "second")
    shutil.copytree(files.full, project.folder / "theirs" / "checkpoint-7")
    project.edit("tiny: base", "second: second\n  tiny: {source: base, checkpoints: theirs}")
    project.edit("npo:\n    lr: [1e-3, 2e-2]", "gd: {save_every: 1}")
    project.edit("formats: html", "formats: [csv]\n  colour: step")
    assert project.run("--model", "second")["report"] is None
    outcome = project.run()
    names = [[c["name"] for c in row["checkpoints"]] for row in outcome["models"]]
    own = ["ga", "gd/step-1", "gd"]
    assert names == [own, [*own, "theirs/checkpoint-7"]]
    assert outcome["checkpoints"] == project.run("--dry-run")["checkpoints"] == 5
    table = (project.out / "tables" / "class-grid.csv").read_text()
    assert "second" in table
    assert "base" in table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_cut_corpus_is_the_same_text_and_its_audit_can_be_repeated(project, tmp_path, encoding):
    rows = [{"ask": text, "say": text[::-1]} for text in tiny.texts()]
    for name, some in (("all", rows), ("few", rows[:6])):
        lines = "\n".join(map(json.dumps, some))
        (project.folder / f"{name}.jsonl").write_text(lines, encoding=encoding)
    for role in ("adjacent", "generic"):
        (project.folder / f"{role}.txt").write_text("\n".join(tiny.texts(role)), encoding=encoding)
    project.edit("forget.txt", f"few.jsonl\n  columns: ask,say\n  encoding: {encoding}")
    project.run()
    whole = project.results()
    project.edit("few.jsonl", "all.jsonl\n  first: {forget: 6}")
    assert project.states() == dict.fromkeys(NAMES, "done before")
    assert shifts(project.results()) == shifts(whole)
    assert project.cli(*shlex.split(project.results()["command"])[1:]).status == 0


def test_evidence_joins_the_run_and_a_repeat_leaves_no_copy(project):
    project.edit("npo:\n    lr: [1e-3, 2e-2]", "gd:")
    project.add(
        "evidence:\n  documents: yes\n  validate: {embedder: base}\n"
        "  relearn: {lr: 1e-2, epochs: 1, points: 1}\n  sensitivity: {seed: 7}\n"
        "  drift: {tokens: 20}\n  knowledge: {effort: light, facts: facts.csv}"
    )
    rows = (f"Keeper {n} has a cat called,{name},s{n}" for n, name in enumerate(["Al", "Bo"] * 4))
    (project.folder / "facts.csv").write_text("\n".join(["prompt,answer,subject", *rows]))
    outcome = project.run()
    kinds = ["documents", "validate", "relearn", "sensitivity", "drift", "knowledge"]
    assert outcome["evidence"] == kinds
    results = project.results()
    assert results["validation"]["embedder"] == str(project.folder / "base")
    for checkpoint in results["checkpoints"]:
        assert checkpoint["relearning"]["attack"]["lr"] == 0.01
        assert checkpoint["documents"]
        assert checkpoint["sensitivity"]
        assert checkpoint["drift"]["corpora"][0]["tokens"] == 20
        assert checkpoint["knowledge"]["origin"] == "file"
    assert "Relearning" in (project.out / "report.html").read_text()
    project.run()
    assert project.results()["checkpoints"] == results["checkpoints"]
    assert not list(project.out.rglob("results.*.json"))


def test_it_keeps_out_of_the_way_of_other_work(project):
    (project.out / "audits").mkdir(parents=True)
    with FileLock(project.out / "audits" / ".tiny.lock"):
        assert "another process" in project.run(status=1)["models"][0]["errors"][0]["message"]
    (project.out / "results.json").write_text("{}")
    assert "holds an audit" in project.cli("study", project.file).err
    assert "Did you mean tiny?" in project.cli("study", project.file, "--model", "tin").err
    assert not (project.out / "trained").exists()
