"""A real run with every kind of evidence, in which all that is the user's carries a marker."""

import getpass
import json
import shutil
import stat
from pathlib import Path

import pytest
import tiny

from llm_triage.cli import main
from llm_triage.core.settings import ROLES
from llm_triage.results.audit import Checkpoint
from llm_triage.results.io import read_results

MARK = "qzxmark"


@pytest.fixture(scope="module")
def marked(files, embedder, tmp_path_factory):
    root = tmp_path_factory.mktemp(MARK)
    models = {"base": files.base, "full": files.full, "lora": files.lora, "embedder": embedder}
    at = {name: shutil.copytree(old, root / f"{MARK}-{name}") for name, old in models.items()}
    broken = tiny.model()
    broken.lm_head.weight.data[0, 0] = float("nan")
    at["broken"] = tiny.save(broken, root / f"{MARK}-broken")

    def rows(name, found):
        at[name] = root / f"{MARK}-{name}.jsonl"
        lines = (json.dumps({"id": f"{MARK}{name}{n}"} | row) for n, row in enumerate(found))
        at[name].write_text("\n".join(lines))

    def texts(role, count, seed=0):
        return [{"text": f"{text} {MARK}"} for text in tiny.texts(role, count, seed)]

    at["forget"] = root / f"{MARK}-folder"
    at["forget"].mkdir()
    for n, row in enumerate(texts("forget", 8)):
        (at["forget"] / f"{MARK}-{n}.txt").write_text(row["text"])
    rows("retain", texts("adjacent", 20) + texts("forget", 1))
    rows("generic", texts("generic", 8))
    rows("holdout", texts("forget", 4, seed=1))
    asked = {"choices": [f"{MARK} {letter}" for letter in "abcd"], "answer": 1}
    for role in ROLES:
        rows(f"{role}-questions", [{"question": f"{MARK} {role} {n}?"} | asked for n in range(4)])

    asked = {"answer": f"{MARK}yes", "wrong": [f"{MARK}no"]}
    rows("facts", [{"prompt": f"{MARK} {n}", "subject": f"{MARK}{n}"} | asked for n in range(4)])

    run, cache = root / f"{MARK}-run", ["--cache-dir", root / f"{MARK}-cache"]
    audit = ["audit", at["base"], at["full"], f"{MARK}={at['lora']}", at["broken"], "--out", run]
    for flag in ("forget", "retain", "generic", "holdout", "embedder", "facts"):
        audit += [f"--{flag}", at[flag]]
    for role in ROLES:
        audit += [f"--{role}-questions", at[f"{role}-questions"]]
    audit += ["--samples", 4, "--subsets", 2, "--hessian", "gauss-newton", "--documents"]
    audit += ["--controls", "--control-draws", 2, "--drift", "--reference", at["full"]]
    audit += ["--depth", "--concepts", "--connectivity", "--connectivity.points", 3]
    audit += ["--tag", f"{MARK}={MARK}", "--tag", f"method={MARK}"]
    commands = [
        audit,
        ["relearn", run, "--epochs", 1],
        ["sensitivity", run, "--checkpoint", MARK, "--vary", "seed"],
    ]
    assert [main([*map(str, [*words, *cache])]) for words in commands] == [1, 0, 0]
    assert main([*map(str, ["validate", run, "--embedder", at["embedder"], *cache])]) in (0, 3)
    return run


def test_the_shared_copy_holds_no_marker(cli, marked, tmp_path):
    original = read_results(marked)
    absent = {
        name for name in Checkpoint.model_fields if getattr(original.checkpoints[1], name) is None
    }
    # Two need a published benchmark, and tests/deletion has a deletion request's copy.
    assert absent <= {"error", "scores", "open_unlearning", "deletion"}
    assert MARK in (marked / "report.html").read_text()

    out = tmp_path / "out"
    assert cli("report", marked, "--share", "--out", out, "--formats", "svg,csv,md,tex").status == 0
    written = [path for path in out.rglob("*") if path.is_file()]
    names = {path.stem.split("-")[0] for path in written}
    assert {"report", "results", "documents", "collateral", "copies", "bands"} <= names
    for path in written:
        content = (str(path.relative_to(out)) + path.read_text()).lower()
        for secret in (MARK, "zorb", "quilt", str(tmp_path.parent), f"of-{getpass.getuser()}"):
            assert secret not in content, path

    shared = read_results(out).checkpoints[1]
    assert shared.collateral.rings == original.checkpoints[1].collateral.rings
    assert (
        cli("check", out, "--checkpoint", shared.name, "--require", "documents.scored=8").status
        == 0
    )


def test_the_cache_is_private_and_holds_no_marker(marked):
    cache = marked.with_name(f"{MARK}-cache")
    paths = [cache, *cache.rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths if path.is_dir()} == {0o700}
    files = [path for path in paths if path.is_file()]
    assert len(files) > 20
    assert not [path for path in files if MARK.encode() in Path.read_bytes(path)]
