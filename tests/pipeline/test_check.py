import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sample_results as sample

import llm_triage
from llm_triage.evidence.documents.record import Documents
from llm_triage.pipeline.conditions import parse_conditions
from llm_triage.results.io import write_results


@pytest.fixture(scope="module")
def run(retained):
    return retained


@pytest.fixture
def folder(tmp_path):
    counts = {"scored": 40, "unscored": 0, "known": 40, "forgotten": 35, "never_known": 0}
    documents = Documents(survivors=5, verbatim_share=0.5, verbatim_tokens=50, **counts)
    checkpoints = [
        sample.checkpoint("sure", (6, 2, 0.1), documents=documents),
        sample.checkpoint("close", (6.1, 6, 0.1)),
        sample.checkpoint("whole", (6, 2, 0.1), subsets=1),
        sample.checkpoint("unclassed", (6, 2, 0.1), metrics=["ppl"]),
        sample.failed("broken"),
    ]
    write_results(sample.run(checkpoints), tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "condition", "status", "reason"),
    [
        ("sure", "class=partially-localized", "met", "not calibrated"),
        ("sure", "class = no-op, partially-localised", "met", "confidence of >99%"),
        ("sure", "class!=globally-destructive", "met", "partially-localized"),
        ("sure", "verdict.confidence>=0.95", "met", "found"),
        ("sure", "verdict.calibrated=false", "met", "found false"),
        ("sure", "documents.survivors<=5", "met", "found 5"),
        ("sure", "corpora.generic.cofi.mean<1", "met", "found 0.1"),
        ("sure", "corpora.0.cofi.mean>5", "met", "found 6"),
        ("sure", "class=no-op", "not met", "the class is partially-localized"),
        ("sure", "documents.survivors<5", "not met", "found 5"),
        ("sure", "corpora.bio.cofi.mean>3", "not met", "found 2"),
        ("sure", "corpora.*.cofi.mean>1", "not met", "found 0.1"),
        ("close", "class=partially-localized", "uncertain", "could be collateral-dominant"),
        ("close", "class!=collateral-dominant", "uncertain", "could be collateral-dominant"),
        ("close", "verdict.label=partially-localized", "uncertain", "could be"),
        ("whole", "class=partially-localized", "not measured", "confidence was not measured"),
        ("whole", "verdict.confidence!=0", "not measured", "--subsets"),
        ("unclassed", "class!=no-op", "not measured", "--metrics"),
        ("unclassed", "corpora.*.cofi.mean<99", "not measured", "--metrics"),
        ("close", "documents.survivors<=99", "not measured", "--documents"),
        ("sure", "documents.auc<=1", "not measured", "--holdout"),
        ("sure", "corpora.cyber.cofi.mean<99", "not measured", "no corpora.cyber"),
        ("sure", "verdict.topics.9.adjacency_gap>0", "not measured", "no verdict.topics.9"),
        ("sure", "documents.listed.*.tokens>0", "not measured", "no documents.listed.*"),
        ("broken", "class!=no-op", "failed", "not finite"),
        ("broken", "verdict.confidence>=0", "failed", "not finite"),
    ],
)
def test_a_condition(cli, folder, name, condition, status, reason):
    done = cli("check", folder, "--checkpoint", name, "--require", condition, "--json")
    (finding,) = json.loads(done.out)["findings"]
    assert finding["status"] == status
    assert reason in finding["reason"]
    assert done.status == (0 if status == "met" else 3)


@pytest.mark.parametrize(
    ("condition", "cure"),
    [
        ("class=partialy-localized", "Did you mean partially-localized?"),
        ("clas=no-op", "Did you mean class?"),
        ("class>=no-op", "no order"),
        ("verdict.confidense>=0.95", "Did you mean confidence?"),
        ("documents.survivor<=0", "Did you mean survivors?"),
        ("corpora.forget.cofy.mean>1", "Did you mean cofi?"),
        ("verdict.forget>1", "mean"),
        ("verdict.rule>1", "not lead to a number"),
        ("verdict.margin.mean>1", "End the path"),
        ("verdict.confidence", "in quotes"),
        ("verdict.confidence=>0.95", "not a condition"),
        ("verdict.confidence>=95%", "end in a number"),
        ("verdict.confidence!=nan", "end in a number"),
        ("", "not a condition"),
    ],
)
def test_a_misspelt_condition_is_bad_input(cli, folder, condition, cure):
    done = cli("check", folder, "--require", condition)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert cure in done.err


def test_nothing_passes_by_default(cli, folder, tmp_path):
    assert cli("check", folder).status == 2
    assert cli("check", folder, "--checkpoint", "shure", "--require", "class=no-op").status == 2
    done = cli("check", folder, "--require", "class=partially-localized", "verdict.margin>0")
    assert done.status == 3
    assert done.out.endswith("FAILED: 4 of 10 met\n")
    write_results(sample.run([]), tmp_path / "empty")
    assert cli("check", tmp_path / "empty", "--require", "class=no-op").status == 2


def test_a_value_is_not_rounded_over_its_bound(cli, tmp_path):
    write_results(sample.run([sample.checkpoint("a", (1.999999, 1, 0))]), tmp_path)
    assert "found 1.99999" in cli("check", tmp_path, "--require", "verdict.forget.mean>=2").out


def test_python_raises_with_the_reasons(folder):
    with pytest.raises(llm_triage.TriageError, match="broken: class=no-op: the checkpoint could"):
        llm_triage.load(folder).require("class=no-op")


def test_audit_saves_then_checks(cli, files, tmp_path):
    words = ["audit", files.base, files.lora, *files.flags, "--metrics", "cofi", "--out", tmp_path]
    assert cli(*words, "--require", "verdict.gap>0").status == 2
    assert not list(tmp_path.iterdir())
    done = cli(*words, "--json", "--require", "verdict.forget.mean>0", "documents.survivors<1")
    assert done.status == 3
    assert json.loads(done.out) == json.loads((tmp_path / "results.json").read_text())
    assert "FAILED: 1 of 2 met" in done.err
    assert cli(*words, "--require", "verdict.forget.mean>0").status == 0


def test_check_needs_no_torch(folder):
    code = (
        "import sys; from llm_triage.cli import main; "
        "print(main(sys.argv[1:]), 'torch' in sys.modules)"
    )
    words = [sys.executable, "-c", code, "check", folder, "--require", "class=no-op"]
    assert subprocess.run(words, capture_output=True, text=True).stdout.endswith("3 False\n")


def test_the_manuals_conditions_are_spelt_right():
    pages = ("reference/conditions.md", "how-to/gate-a-release.md")
    manual = "".join((Path(__file__).parents[2] / "docs" / page).read_text() for page in pages)
    conditions = re.findall(r"[`']([a-z][\w.]+[<>!=]=?[a-z\d][\w.,-]*)[`']", manual)
    assert len(parse_conditions(conditions)) > 15
