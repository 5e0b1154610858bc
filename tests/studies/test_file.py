"""How a study file is read, and how its mistakes are reported."""

import csv
import json
import re
from pathlib import Path

import pytest

from llm_triage import InputError
from llm_triage.studies.grid import variants
from llm_triage.studies.needs import study_needs
from llm_triage.studies.reader import read_study
from llm_triage.training.methods.npo import NPO

ROOT = Path(__file__).parents[2]
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(12))


def grid(file):
    study = read_study(file)
    return {variant.name: variant.options for variant in variants(study, study.models[0])}


def test_a_rate_without_a_point_is_a_number(project):
    assert grid(project.file) == {
        "ga": {"lr": 0.01, "steps": 2},
        "npo_lr0.001": {"lr": 0.001, "steps": 2},
        "npo_lr0.02": {"lr": 0.02, "steps": 2},
    }


def test_yaml_guesses_no_type(project):
    project.edit("tiny: base", "no: base\n  1.10: base")
    project.edit("steps: 2", "steps: 010\n  chat_date: 2024-07-26")
    assert [model.name for model in read_study(project.file).models] == ["no", "1.10"]
    assert grid(project.file)["ga"] == {"lr": 0.01, "steps": 10, "chat_date": "2024-07-26"}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("# café\n" + text).encode("cp1252"),
        lambda text: text.replace(" ", "\xa0").encode(),
        lambda text: text.replace("\n", " \t\n").encode(),
        lambda text: text.replace("steps", "--Steps").replace("ga:", "ga:\n   ").encode(),
    ],
)
def test_however_it_was_saved(project, save):
    expected = grid(project.file)
    project.file.write_bytes(save(project.file.read_text()))
    assert grid(project.file) == expected


def test_sweeps_multiply_and_shared_options_go_where_they_fit(project):
    project.edit("  layer: 0", "  layer: [0, 1]\n  noise: [0, 0.001]")
    project.edit(
        "ga: {lr: 1e-2}\n  npo:\n    lr: [1e-3, 2e-2]",
        "gd:\n  rmu: {noise: null}\n  loku: {fila: [true, false], seed: [1, 2]}\n"
        "  mine: {method: obliviate, phrase: [[a, b], [c]]}\n  obliviate: {phrase: [a, b]}",
    )
    found = grid(project.file)
    assert list(found) == [
        *("gd", "gd+rna_layer0", "gd+rna_layer1", "rmu_layer0", "rmu_layer1"),
        *(f"loku_fila-{fila}_seed{seed}" for fila in ("true", "false") for seed in (1, 2)),
        *("mine_phrase1", "mine_phrase2", "obliviate"),
    ]
    assert found["gd+rna_layer1"] == {"steps": 2, "layer": 1, "noise": 0.001}
    assert found["mine_phrase1"] == found["obliviate"] == {"steps": 2, "phrase": ("a", "b")}


def test_the_nearest_line_wins_and_anchors_merge(project):
    project.edit("tiny: base", "tiny: {source: base, unlearn: {steps: 3, rank: 4}}")
    project.edit("ga: {lr: 1e-2}", "ga: &fast {lr: 1e-2, rank: 2}\n  gd: {<<: *fast, rank: 8}")
    found = grid(project.file)
    assert found["gd"] == {"lr": 0.01, "steps": 3, "rank": 8}
    assert found["npo_lr0.02"] == {"lr": 0.02, "steps": 3, "rank": 4}


def test_paths_start_at_the_file(project, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "forget.txt").write_text("another text\n")
    monkeypatch.chdir(tmp_path)
    project.edit("adjacent: adjacent.txt", "adjacent: {kept: .\\adjacent.txt}")
    study = read_study(Path("my project/study.yaml"))
    assert study.data.forget == [str(project.folder / "forget.txt")]
    assert study.data.adjacent == [f"kept={project.folder / 'adjacent.txt'}"]
    assert (study.models[0].source, study.out) == (str(project.folder / "base"), project.out)
    project.edit("tiny: base", "tiny: elsewhere")
    assert "no such folder" in project.cli("study", project.file).err


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("version: 1", "version: 2", "upgrade llm-triage"),
        ("version: 1", "out: here", "needs the line `version: 1`"),
        ("  samples: 4", "  sampels: 4", "Did you mean samples?"),
        ("  samples: 4", "  steps: 4", "goes under `unlearn:`"),
        ("  samples: 4", "  samples: [4, 8]", "Only a method's options can be swept"),
        ("  samples: 4", "  samples: 0", "greater than or equal to 1"),
        ("  samples: 4", "  samples:", "has no value"),
        ("  subsets: 2", "  samples: 8", "also given on line 17"),
        ("  subsets: 2", "  Samples: 8", "also given on line 17"),
        ("  subsets: 2", "  targets: nothing", "targets"),
        ("  subsets: 2", "\tsubsets: 2", "Use spaces"),
        ("  npo:", "  ga:", "also given on line 12"),
        ("  npo:", "  nop:", "Did you mean npo?"),
        ("  npo:", "  ../npo:", "cannot be a name"),
        ("  npo:", "  atu:", "`concept`"),
        ("{lr: 1e-2}", "{lr:1e-2}", "space after the colon"),
        ("{lr: 1e-2}", "{lr: .nan}", "valid number"),
        ("{lr: 1e-2}", "{lr: inf}", "finite"),
        ("{lr: 1e-2}", "{steering: 2}", "ga does not take it"),
        ("{lr: 1e-2}", "{noise: 0.1, alpha: 0}", "`alpha` above 0"),
        ("{lr: 1e-2}", "{lr: [1e-2, 0.01]}", "two runs would have this name"),
        ("{lr: 1e-2}", "{method: rmu, layer: 2}", "past the model's last block"),
        ("{lr: 1e-2}", "{method: spul, virtual_tokens: 120}", "do not fit"),
        ("{lr: 1e-2}", "!!python/object/apply:os.getcwd []", "no YAML tags"),
        ("{lr: 1e-2}", "&loop {lr: *loop}", "limit of 20 levels"),
        ("[1e-3, 2e-2]", "[1e-3, 2e-2", "Close the bracket"),
        ("forget: forget.txt", 'forget: "C:\\Users\\forget.txt"', "Windows path"),
        ("forget: forget.txt", 'forget: "data\\misc.txt"', "Windows path"),
        ("forget: forget.txt", "forget: 'forget.txt", "Close the bracket or quote"),
        ("  subsets: 2", "  subsets", "missing colon"),
        ("report:", "```\nreport:", "Delete the ```"),
        ("report:", "---\nreport:", "one study in a file"),
        ("[1e-3, 2e-2]", "0,001", "decimal point"),
        ("[1e-3, 2e-2]", "[]", "empty list"),
        ("  layer: 0", "  tau: 0", "none of the study's methods takes it"),
        ("forget: forget.txt", "forget: gone.txt", "no such file"),
        ("generic: generic.txt", "benchmark: tofoo", "Did you mean tofu?"),
        ("tiny: base", "tiny: ./gone", "no such folder"),
        ("tiny: base", "tiny: .", "holds no model.safetensors"),
        ("formats: html", "formats: docx", "no such format"),
        ("formats: html", "color: methd", "Did you mean method?"),
    ],
)
def test_a_mistake_is_reported_with_its_line_before_any_work(project, old, new, said):
    line = project.line_of(old)
    project.edit(old, new)
    done = project.cli("study", project.file)
    assert done.status == 2
    assert done.err.startswith(f"error: {project.file}:{line}")
    assert said in done.err
    assert done.err.count("\n") == 1
    assert not project.out.exists()


@pytest.mark.parametrize("text", ["", "just words", "- a\n- b", "- " * 2000, BOMB, "a: \x07"])
def test_what_is_no_study_is_refused(project, text):
    project.file.write_text(text)
    done = project.cli("study", project.file)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert str(project.file) in done.err


@pytest.mark.parametrize(
    ("benchmark", "size"), [("wmdp", 80), ("tofu", 60), ("muse-books", 80), ("muse-news", 60)]
)
def test_the_examples_are_the_papers_grids(cli, tmp_path, monkeypatch, benchmark, size):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    file, out = ROOT / "studies" / f"{benchmark}.yaml", tmp_path / "out"
    done = cli("study", file, "--dry-run", "--offline", "--json", "--out", out)
    assert done.status == 0, done.err
    plan = json.loads(done.out)
    with (ROOT / "tests" / "data" / "paper-shifts.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["benchmark"] == benchmark]
    published = {
        (r["model"], re.sub(r"\+fila| \(no fila\)", "", r["method"].lower())) for r in rows
    }
    planned = {(row["model"], c["name"]) for row in plan["models"] for c in row["checkpoints"]}
    assert planned == published
    assert plan["checkpoints"] == size
    assert len(plan["unchecked"]) == 1 + len(plan["models"])
    assert not out.exists()
    assert cli("study", file, "--offline", "--out", out).status == 2


def test_a_dry_run_excuses_only_the_hub_and_this_machines_size(project):
    project.add("runtime: {memory: 1kB}")
    assert len(project.run("--dry-run")["unchecked"]) == 1
    assert project.cli("study", project.file).status != 0
    assert not project.out.exists()
    project.edit("tiny: base", "tiny: .")
    assert project.cli("study", project.file, "--dry-run").status == 2


def test_what_fetch_would_stage():
    needs, _ = study_needs(ROOT / "studies" / "tofu.yaml", {"model": "Llama-3.1-8B"})
    sources = {str(need.source) for need in needs}
    tofu = {f"hf:locuslab/TOFU:{part}:train" for part in ("full", "forget10", "retain90")}
    assert sources >= tofu | {"hf:Salesforce/wikitext:wikitext-2-raw-v1:train"}
    assert {source for source in sources if not source.startswith("hf:")} == {
        "meta-llama/Llama-3.1-8B",
        "sentence-transformers/all-mpnet-base-v2",
    }


def test_the_example_in_the_docs(project):
    page = (ROOT / "docs" / "reference" / "studies.md").read_text(encoding="utf-8")
    project.file.write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    (project.folder / "models" / "base").mkdir(parents=True)
    (project.folder / "data").mkdir()
    for name in ("forget.jsonl", "retain.jsonl", "wiki.txt"):
        (project.folder / "data" / name).touch()
    study = read_study(project.file)
    assert f"= {sum(len(variants(study, model)) for model in study.models)} checkpoints" in page


def test_the_miniature_has_the_same_twenty_variants():
    assert list(grid(ROOT / "studies/miniature.yaml")) == list(grid(ROOT / "studies/tofu.yaml"))


@pytest.mark.parametrize("message", ["lower --steps", "worded in any other way"])
def test_the_line_comes_from_the_option_at_fault_and_not_from_the_wording(
    project, monkeypatch, message
):
    def refuse(*_):
        raise InputError(message, option="lr")

    monkeypatch.setattr(NPO, "check", refuse)
    line = project.line_of("lr: [1e-3")
    assert project.cli("study", project.file).err.startswith(f"error: {project.file}:{line}:")


@pytest.mark.parametrize(
    ("message", "reason", "status"), [("any words", "gated", 0), ("it is gated", None, 2)]
)
def test_a_dry_run_goes_by_an_errors_reason(project, monkeypatch, message, reason, status):
    def refuse(*_):
        raise InputError(message, reason=reason)

    monkeypatch.setattr(NPO, "check", refuse)
    assert project.cli("study", project.file, "--dry-run").status == status


@pytest.mark.parametrize(("models", "lines", "status"), [(1, 4, 2), (4, 1, 2), (1, 1, 0)])
def test_the_cap_on_runs_holds_for_the_whole_file(project, monkeypatch, models, lines, status):
    monkeypatch.setattr("llm_triage.core.limits.STUDY_RUNS.most", 12)
    project.edit("  tiny: base\n", "".join(f"  m{n}: base\n" for n in range(models)))
    sweeps = "".join(f"  s{n}: {{method: ga, seed: [1, 2, 3]}}\n" for n in range(lines))
    project.edit("methods:\n", f"methods:\n{sweeps}")
    done = project.cli("study", project.file, "--dry-run")
    assert done.status == status and ("limit of 12 runs" in done.err) == bool(status)
