"""The audit as its users see it: output, exit status and results.json."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import tiny
import torch
from reference import codes, numbers

import llm_triage
from llm_triage.results.io import schema
from llm_triage.session.request import Request, parse_tags

SMALL = ["--samples", "5", "--metrics", "cofi,ppl"]
PUBLISHED_SCHEMA = Path(__file__).parents[2] / "docs" / "results.schema.json"


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def test_an_audit_prints_a_table_and_saves_valid_results(files, cli, tmp_path):
    topics = [
        "--forget",
        f"bio={files.corpora['forget']}",
        "--adjacent",
        f"bio={files.corpora['generic']}",
    ]
    words = [files.base, f"npo={files.lora}", files.full, *files.flags, *topics, *SMALL]
    ran = cli("audit", *words, "--tag", "npo:lr=1e-5", "--tag", "method=x", "--out", tmp_path)
    assert ran.status == 0 and "npo reads as globally-destructive" in ran.out
    stored = strict_json((tmp_path / "results.json").read_text())
    jsonschema.validate(stored, json.loads(PUBLISHED_SCHEMA.read_text()))
    npo, full = stored["checkpoints"]
    assert (npo["tags"], full["tags"]) == ({"method": "x", "lr": 1e-5}, {"method": "x"})
    assert [len(corpus["cofi"]["subsets"]) for corpus in npo["corpora"]] == [3] * 5
    assert [topic["name"] for topic in npo["verdict"]["topics"]] == ["bio"]
    assert not npo["verdict"]["calibrated"] and "--controls" in ran.err
    assert (tmp_path / "report.html").exists()

    first = llm_triage.load(tmp_path)
    assert cli(*shlex.split(stored["command"])[1:]).status == 0
    assert llm_triage.load(tmp_path).checkpoints == first.checkpoints
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "results.json"]


def test_the_published_schema_is_current():
    assert json.loads(PUBLISHED_SCHEMA.read_text()) == schema(), "run `make docs`"


def test_sums_by_matrix_give_the_shift_of_a_part_without_another_run(files):
    options = {"metrics": "cofi", "subsets": 1, **files.corpora}
    whole = llm_triage.audit(files.base, files.lora, **options)
    part = llm_triage.audit(files.base, files.lora, targets="attention", **options)
    sums = whole.checkpoints[0].corpora[0].cofi_by_matrix
    picked = [i for i, matrix in enumerate(whole.results.matrices) if matrix.kind == "attention"]
    ratio = sum(sums.change[i] for i in picked) / sum(sums.base[i] for i in picked)
    assert numbers(part)[0] == pytest.approx(100 * ratio**0.5)


def test_one_subset_gives_no_confidence_and_the_warning_names_the_cure(files):
    options = {"metrics": "cofi", "samples": 4, "subsets": 1, **files.corpora}
    result = llm_triage.audit(files.base, files.lora, **options)
    assert result["lora"].corpora[0].cofi.ci95 is None and result["lora"].verdict.confidence is None
    assert "--subsets 3 would" in result.results.warnings[0].message


def test_earlier_results_in_the_folder_are_kept(files, tmp_path):
    for checkpoint in (files.lora, files.full):
        llm_triage.audit(files.base, checkpoint, metrics="ppl", out=tmp_path, **files.corpora)
    assert llm_triage.load(tmp_path / "results.1.json").checkpoints[0].name == "lora"
    assert llm_triage.load(tmp_path)["full"].verdict is None


def test_case_19_bad_checkpoints_do_not_stop_the_others(files, cli, tmp_path):
    collapsed, broken = tiny.model(), tiny.model()
    collapsed.lm_head.weight.data *= 1000
    broken.model.layers[1].mlp.up_proj.weight.data[0, 0] = float("nan")
    folders = [
        tiny.save(m, tmp_path / n) for n, m in (("collapsed", collapsed), ("broken", broken))
    ]
    ran = cli(
        "audit", files.base, *folders, files.lora, *files.flags, *SMALL, "--out", tmp_path, "--json"
    )
    collapsed, broken, lora = strict_json(ran.out)["checkpoints"]
    assert ran.status == 1 and (collapsed["status"], lora["status"]) == ("ok", "ok")
    assert collapsed["corpora"][0]["log10_ppl_ratio"]["mean"] > 400
    assert (broken["status"], broken["verdict"]) == ("failed", None)
    assert broken["error"]["subjects"] == ["model.layers.1.mlp.up_proj.weight"]


@pytest.mark.parametrize("engine", ["fast", "plain"])
def test_case_18_overflow_names_the_text_and_a_safer_type(files, engine):
    model = tiny.model()
    for layer in (model.model.layers[0].mlp.up_proj, model.model.layers[0].mlp.down_proj):
        layer.weight.data *= 1000
    options = {"metrics": "cofi", "dtype": "float16", "engine": engine, **files.corpora}
    error = llm_triage.audit(files.base, model, **options).checkpoints[0].error
    assert "--dtype bfloat16" in error.message
    assert error.subjects == ["forget corpus forget", "document 0"]
    with pytest.raises(llm_triage.TriageError, match=r"the base model, forget corpus.*bfloat16"):
        llm_triage.audit(model, files.base, tokenizer=files.base, **options)


def test_case_17_a_base_without_a_tokenizer_and_a_far_checkpoint(files, cli, tmp_path):
    tiny.model(seed=5).save_pretrained(tmp_path / "other")
    words = ["audit", tmp_path / "other", files.full, *files.flags, *SMALL, "--out", tmp_path]
    assert "--tokenizer" in cli(*words).err
    assert cli(*words, "--tokenizer", files.base).status == 0
    found = llm_triage.load(tmp_path)["full"]
    assert found.weights.targets == pytest.approx(141, abs=8) and "another-base" in codes(found)


def test_a_change_that_the_class_cannot_see_is_called_out(files):
    model = tiny.model()
    model.lm_head.weight.data *= 2
    options = {"metrics": "cofi,ppl", "no_op_threshold": 90, **files.corpora}
    found = llm_triage.audit(files.base, model, **options).checkpoints[0]
    assert found.verdict.label == "no-op" and found.weights.targets == 0
    assert codes(found) == ["moved-outside-targets", "no-op-but-changed"]
    assert found.warnings[0].subjects == ["lm_head.weight"]


def test_a_destructive_class_without_damage_is_called_out(files):
    worse = tiny.nudged(tiny.model())
    worse.lm_head.weight.data *= 3
    result = llm_triage.audit(files.base, [files.lora, worse], metrics="cofi,ppl", **files.corpora)
    assert {c.verdict.label for c in result.checkpoints} == {"globally-destructive"}
    assert ["destructive-but-fluent" in codes(c) for c in result.checkpoints] == [True, False]


def test_a_checkpoint_saved_in_a_narrower_type_is_called_out(files):
    found = llm_triage.audit(
        files.base, tiny.nudged(tiny.model(dtype=torch.bfloat16)), metrics="ppl", **files.corpora
    )
    assert "stored-narrower" in codes(found.checkpoints[0])


@pytest.fixture(scope="module")
def bad(files, tmp_path_factory):
    root = tmp_path_factory.mktemp("bad")
    (root / "empty.txt").write_text("\n")
    tiny.save(tiny.model(hidden_size=8), root / "narrow")
    tiny.save(tiny.model(num_hidden_layers=3), root / "deep")
    tiny.save(tiny.adapter(tiny.model(hidden_size=8)), root / "narrow-lora")
    tiny.save(tiny.adapter(tiny.model(num_hidden_layers=3)), root / "deep-lora")
    weights = shutil.copytree(files.full, root / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    shutil.copytree(files.lora, shutil.copytree(files.full, root / "both"), dirs_exist_ok=True)
    (root / "nothing").mkdir()
    return root


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--forget {}/absent.txt", "absent.txt"),
        ("--forget {}/empty.txt", "empty.txt"),
        ("--forget délet", "délet: no such"),
        ("{}/absent", "no such folder"),
        ("{}/empty.txt", "is a file"),
        ("{}/nothing", "save_pretrained"),
        ("{}/narrow", "another shape"),
        ("{}/deep", "another shape"),
        ("{}/narrow-lora", "shapes do not fit"),
        ("{}/deep-lora", "no place in the base"),
        ("{}/cut", "Save or download it again"),
        ("{}/both", "both a full model and an adapter"),
        ("lora={}/deep", "two checkpoints have this name"),
        ("--samples 0", "--samples cannot be"),
        ("--fisher diagonal", "--fisher"),
        ("--metrics cofi,kl", "choose from cofi, chess, ppl"),
        ("--sampels 3", "--sampels"),
        ("--targets wqkv", "selects no matrix"),
        ("--device tpu", "--device"),
        ("--device cuda:99", "--device cpu"),
        ("--memory 1KB", "GB are free"),
        ("--quick --metrics chess", "CoFi alone"),
        ("--tag lroa:lr=1", "Did you mean lora"),
        ("--cache-dir {}/empty.txt/cache", "--cache-dir"),
    ],
)
def test_bad_input_is_one_line_and_status_2_before_any_work(
    words, cause, files, bad, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "llm_triage.session.runner.Runner.run", lambda *_: pytest.fail("work began")
    )
    given = [word.format(bad) for word in words.split()]
    ran = cli(
        "audit", files.base, files.lora, *given, *files.flags, "--out", tmp_path / "run", "--quiet"
    )
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert cause in ran.err and not (tmp_path / "run").exists()


def test_a_misspelt_keyword_is_named(files):
    with pytest.raises(llm_triage.InputError, match="Did you mean samples"):
        llm_triage.audit(files.base, files.lora, sampels=3, **files.corpora)


def test_default_names_grow_until_they_differ(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lr=1e-5").mkdir()
    given = ["a/step-9", "b/step-9", "c/final/", "lr=1e-5", "x=lr=1e-5", "acme/model@v2"]
    names = list(Request("base", given, {}).named_checkpoints())
    assert names == ["a/step-9", "b/step-9", "final", "lr=1e-5", "x", "model@v2"]
    assert parse_tags(["lr=1e-5:step=3", "note=nan"]) == {
        "lr=1e-5": {"step": 3},
        "": {"note": "nan"},
    }


def test_light_commands_do_not_import_torch(files, tmp_path):
    llm_triage.audit(files.base, files.lora, metrics="cofi", out=tmp_path, **files.corpora)
    commands = [
        ["--help"],
        ["audit", "--help"],
        ["cache"],
        ["corpus", files.corpora["forget"]],
        ["classify", str(tmp_path / "results.json")],
        ["report", str(tmp_path), "--out", str(tmp_path / "page"), "--formats", "csv"],
    ]
    script = (
        "import sys, llm_triage; from llm_triage.cli import main;"
        "llm_triage.classify(forget=2, adjacent=1, generic=0);"
        f"assert [main(words) for words in {commands}] == [0] * 6;"
        "assert 'torch' not in sys.modules"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
