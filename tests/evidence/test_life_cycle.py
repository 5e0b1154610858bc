"""Evidence is the same whenever it is added, and no later command loses it."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import tiny

import llm_triage
from llm_triage.core.settings import Reading, flag
from llm_triage.evidence.registry import FLAGS, KINDS, OPTIONS
from llm_triage.pipeline.folder import AuditFolder
from llm_triage.verdict.rule import decide

SMALL = ["--metrics", "cofi", "--samples", 4, "--subsets", 2, "--max-length", 32]
ATTACK = ["--relearn.epochs", 1, "--relearn.points", 1, "--relearn.documents", 8]


@pytest.fixture
def audit(cli, files, tmp_path):
    def run(*words, out="run", models=(files.full,)):
        done = cli(
            "audit", files.base, *models, *files.flags, *SMALL, "--out", tmp_path / out, *words
        )
        assert done.status == 0, done.err
        return llm_triage.load(tmp_path / out)

    return run


def test_measure_adds_what_the_flag_would(audit, cli, tmp_path):
    kinds = ["documents", "drift", "controls", "relearn", "sensitivity"]
    options = [*ATTACK, "--controls.draws", 2, "--sensitivity.seed", 1, "--no-cache"]
    at_once = audit(*(f"--{kind}" for kind in kinds), *options, out="once").results
    audit()
    assert cli("measure", tmp_path / "run", *kinds, *options).status == 0
    later = llm_triage.load(tmp_path / "run").results
    assert all(getattr(later.checkpoints[0], KINDS[kind].fields[0]) for kind in kinds)
    apart = {"environment", "work", "command"}
    assert later.model_dump(exclude=apart) == at_once.model_dump(exclude=apart)
    first, second = (tmp_path / out / "documents.csv" for out in ("once", "run"))
    assert first.read_bytes() == second.read_bytes()
    assert later.command.splitlines()[1].startswith("llm-triage measure")
    assert set(llm_triage.load(tmp_path / "run").to_dataframe().kind) == {"shifts", *kinds}


def test_classify_keeps_the_correction_of_quick(cli, files, tmp_path):
    words = [files.base, files.full, files.lora, *files.flags, "--quick", "--samples", 2]
    cli("audit", *words, "--subsets", 4, "--out", tmp_path / "run")
    cli("classify", tmp_path / "run", "--out", tmp_path / "again")
    before, after = (llm_triage.load(tmp_path / out).results for out in ("run", "again"))
    assert after.checkpoints == before.checkpoints
    once = [decide(c.corpora, before.thresholds, False).confidence for c in before.checkpoints]
    pairs = zip(after.checkpoints, once, strict=True)
    assert any(c.verdict.confidence < sure for c, sure in pairs if sure)


def test_a_weaker_attack_leaves_the_stronger(audit, cli, tmp_path):
    audit()
    for rate in (1e-2, 1e-9):
        cli(
            "relearn",
            tmp_path / "run",
            "--lr",
            rate,
            "--epochs",
            2,
            "--points",
            1,
            "--documents",
            8,
        )
    found = llm_triage.load(tmp_path / "run")["full"].relearning
    assert [attempt.attack.lr for attempt in found.budgets] == [1e-2, 1e-9]
    assert found.attack.lr == 1e-2 and found.recovery > 100 * abs(found.budgets[1].recovery)


def test_the_same_audit_again_keeps_what_was_added(audit, cli, files, tmp_path):
    both = files.full, files.lora
    audit(models=both)
    cli("measure", tmp_path / "run", "relearn", "documents", *ATTACK)
    added, rows = (
        llm_triage.load(tmp_path / "run"),
        (tmp_path / "run" / "documents.csv").read_text(),
    )
    assert added["full"].relearning and audit(models=both).checkpoints == added.checkpoints
    assert (tmp_path / "run" / "documents.csv").read_text() == rows
    assert not list((tmp_path / "run").glob("*.1.*"))

    other = audit(models=(files.full, f"lora={files.base}"))  # the same name on other weights
    assert other["full"].relearning and not other["lora"].relearning
    assert '"lora"' in rows and '"lora"' not in (tmp_path / "run" / "documents.csv").read_text()
    assert (tmp_path / "run" / "documents.1.csv").read_text() == rows
    assert not audit("--seed", 1)["full"].relearning
    assert llm_triage.load(tmp_path / "run" / "results.1.json").checkpoints == added.checkpoints


def test_a_second_command_waits_for_the_first(audit, tmp_path):
    result = audit()
    second = threading.Thread(target=result.measure, args=["drift"])
    with AuditFolder(tmp_path / "run") as folder:
        second.start()
        second.join(2)
        assert second.is_alive() and not folder.earlier().checkpoints[0].drift
        llm_triage.load(tmp_path / "run").measure("documents")
    second.join()
    saved = llm_triage.load(tmp_path / "run")["full"]
    assert saved.drift and saved.documents


def test_loaded_models_take_more_evidence_and_stay_as_they_were(tmp_path):
    base, moved = tiny.model(), tiny.adapter(tiny.model())
    before = {name: weight.clone() for name, weight in moved.state_dict().items()}
    texts = {role: tiny.texts(role, 12) for role in tiny.WORDS}
    options = {"metrics": ["cofi"], "samples": 4, "quiet": True, "tokenizer": tiny.tokenizer()}
    result = llm_triage.audit(base, {"a": moved}, **texts, **options)
    assert result.measure("drift", tokens=20).relearn(points=1, epochs=1) is result
    found = result.sensitivity(seed=[1])["a"]
    assert found.drift.corpora[0].tokens == 20 and found.relearning and found.sensitivity.variations
    assert all(weight.equal(before[name]) for name, weight in moved.state_dict().items())
    assert "Drift" in result.report(tmp_path, formats="html").read_text()
    assert llm_triage.check(result, "relearning.recovery<1") and not llm_triage.check(
        result, "documents.survivors<1"
    )
    with pytest.raises(llm_triage.InputError, match="Did you mean"):
        result.measure("drif")
    with pytest.raises(llm_triage.InputError, match="was a Python object"):
        pickle.loads(pickle.dumps(result)).measure("documents")


def test_a_failure_is_an_exit_status_and_is_cleared_by_success(audit, cli, tmp_path, monkeypatch):
    audit()
    with monkeypatch.context() as patch:
        patch.setattr("llm_triage.evidence.peers.drift.compare", None)
        failed = cli("measure", tmp_path / "run", "drift")
    assert failed.status == 1 and "could not be measured for drift" in failed.err
    assert cli("check", tmp_path / "run", "--require", "drift.corpora.*.cka.*>0").status == 3
    done = cli("measure", tmp_path / "run", "drift", "--require", "drift.corpora.*.cka.*>0")
    assert done.status == 0 and "could not be measured" not in done.err


def test_help_is_short_and_help_all_is_whole(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    short, whole = (
        set(re.findall(r"^│ +(--[\w.-]+)", cli("audit", word).out, re.M))
        for word in ("--help", "--help-all")
    )
    assert 10 <= len(short) <= 13 and short < whole
    assert {flag(name) for name in FLAGS} <= whole
    for target in set(OPTIONS.values()):  # under one of its names, or as the run's own option
        shown = whole & {flag(name) for name in OPTIONS if OPTIONS[name] == target}
        assert len(shown) == 1 or (not shown and target[1] in Reading.model_fields), target


def test_the_new_kind_in_the_manual_works(files, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    package = shutil.copytree(Path(llm_triage.__file__).parent, tmp_path / "llm_triage")
    for name, code in re.findall(r"^```py\n# (\S+)\n(.*?)^```", page, re.M | re.S):
        (package / name).parent.mkdir(exist_ok=True)
        if (package / name).exists():
            imported, field = code.strip().split("\n\n")
            before, last, after = (package / name).read_text().partition("\n\nclass Base(")
            code = (
                before.replace("\nclass ", f"\n{imported}\nclass ", 1)
                + f"    {field}"
                + last
                + after
            )
        (package / name).write_text(code)
    words = ["audit", files.base, files.full, *files.flags, *SMALL, "--loss", "--loss.samples", 2]
    words += ["--out", "run", "--require", "loss.rise>-9"]
    done = subprocess.run(
        [sys.executable, "-m", "llm_triage", *map(str, words)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Loss: " in done.stdout, done.stderr
