"""What a release stored opens whole, takes more evidence, and is computed alike today."""

import json
import shlex
import shutil
from pathlib import Path

import pandas
import pytest

import llm_triage
from llm_triage.curvature import sketch
from llm_triage.evidence.documents import wording
from llm_triage.evidence.registry import KINDS
from llm_triage.ground_truth.scorecard import Scorecard

# What tells of one sitting, is worded for people, or is derived by a rule that may be corrected.
NOT_MEASURED = {"environment", "work", "seconds", "command", "directory", "warnings"}
NOT_MEASURED |= {"confidence", "runner_up"}
each_run = pytest.mark.parametrize("run", ["whole", "quick"])


@pytest.fixture(autouse=True)
def without_corrections(monkeypatch):
    """The sketch's pilot is larger, and shared wording is no recall. The rest is as it was."""
    monkeypatch.setattr(sketch, "PILOT_GROUPS", 1)
    monkeypatch.setattr(wording, "FEWEST_OWN", 10**9)


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def stored(folder):
    return dict(leaves(json.loads(Path(folder, "results.json").read_text())))


def opened(folder):
    """With paths as they were recorded."""
    text = json.dumps(llm_triage.load(folder).to_dict()).replace(
        f"{Path.cwd()}/", "/moved/project/"
    )
    return dict(leaves(json.loads(text)))


def differences(before, now, but=(), **tolerance):
    """The values of `before` that `now` lacks or has changed. A null may have been filled."""

    def near(value):
        return pytest.approx(value, **tolerance) if tolerance and type(value) is float else value

    return {
        path: (value, now.get(path))
        for path, value in before.items()
        if value is not None and not set(path) & set(but) and now.get(path) != near(value)
    }


def repeat(cli, run):
    """Give the commands that wrote `run` again, into an empty folder. Returns the audit's work."""
    pytest.importorskip("lm_eval")
    pytest.importorskip("rouge_score")
    shutil.rmtree("audits")
    work = None
    for command, status in json.loads(Path("commands.json").read_text())[run]:
        done = cli(*shlex.split(command))
        assert done.status == status, done.err
        work = work or llm_triage.load(f"audits/{run}").results.work
    return work


@pytest.mark.parametrize("run", [".", "project/audits/whole", "project/audits/quick"])
def test_results_keep_every_value_and_make_a_report(release, run, cli, tmp_path):
    before = stored(release / run)
    assert len(before) > 500 and before.items() <= opened(release / run).items()
    assert cli("report", release / run, "--out", tmp_path, "--formats", "html,csv").status == 0


def test_the_whole_run_has_every_kind_of_evidence(release):
    result = llm_triage.load(release / "project/audits/whole")
    for field in ("choice", "correlations", "floor", "reference", "validation"):
        assert getattr(result.results, field), field
    for field in (
        *("verdict", "weights", "controls", "sensitivity", "behaviour", "scores", "relearning"),
        *("open_unlearning", "next_band", "documents", "collateral"),
    ):
        assert getattr(result["npo"], field), field


def test_the_table_keeps_its_rows_and_columns(project):
    before = pandas.read_csv("rows.csv")
    llm_triage.load("audits/whole").to_dataframe().to_csv("now.csv", index=False)
    keys = ["checkpoint", "corpus", "role", "metric"]
    now = before[keys].merge(pandas.read_csv("now.csv"), on=keys)[before.columns]
    pandas.testing.assert_frame_equal(now, before, check_dtype=False)


def test_a_run_takes_more_evidence_and_loses_nothing(project, cli):
    before = stored("audits/whole")
    for command in (
        "relearn audits/whole --checkpoint spare --held-out --documents 2 --epochs 1 --points 1",
        "sensitivity audits/whole --checkpoint lora --seed 5",
    ):
        done = cli(*command.split())
        assert done.status == 0, done.err
    result = llm_triage.load("audits/whole")
    assert result["spare"].relearning and result["lora"].sensitivity
    assert (
        differences(
            before, opened("audits/whole"), but={"correlations", "command", "message", "confidence"}
        )
        == {}
    )
    assert result.results.correlations
    for at, checkpoint in enumerate(result.checkpoints):
        if checkpoint.verdict:
            assert (
                checkpoint.verdict.confidence == before["checkpoints", at, "verdict", "confidence"]
            )


@each_run
def test_the_same_commands_give_the_same_numbers(project, cli, run):
    before = stored(f"audits/{run}")
    assert repeat(cli, run).units_reused == 0
    # Another CPU rounds in another order, and CHess divides that by a small step.
    # The floor is that rounding itself.
    but = NOT_MEASURED | {"floor", "rounding", "ci95"}
    assert differences(before, opened(f"audits/{run}"), but, rel=3e-2, abs=1e-3) == {}


SECOND_RUNS = ["knowledge", "light", "on-project", "still-held", "no-trace"]
# Findings are held to today's rules when they are read.
DECIDED = {"finding", "reason", "answer", "warnings"}


@pytest.mark.parametrize("run", SECOND_RUNS)
def test_release_2_keeps_every_number_and_makes_a_report(second, run, cli, tmp_path):
    before, now = stored(second / run), opened(second / run)
    assert len(before) > 90 and differences(before, now, DECIDED) == {}
    numbers = {path: value for path, value in before.items() if type(value) in (int, float)}
    assert numbers.items() <= now.items()
    assert cli("report", second / run, "--out", tmp_path, "--formats", "html,csv").status == 0


def test_release_2_keeps_the_findings_that_still_hold(second):
    found = llm_triage.load(second / "knowledge")
    assert [found[name].knowledge.finding for name in ("refusal", "noise")] == [
        "recoverable",
        "intact",
    ]
    for field in ("verdict", "harm", "drift", "depth", "concepts", "connectivity", "controls"):
        assert getattr(found["refusal"], field), field
    assert stored(second / "light")["checkpoints", 0, "knowledge", "finding"] == "not-found"
    assert llm_triage.load(second / "light")["twin"].knowledge.finding == "inconclusive"
    assert llm_triage.load(second / "still-held")["model"].deletion.answer == "still-held"


def test_a_run_of_release_2_takes_more_evidence(second, project, cli):
    before = stored(shutil.copytree(second / "on-project", "run"))
    assert cli("measure", "run", "drift").status == 0
    assert llm_triage.load("run")["lora"].drift
    assert differences(before, opened("run"), but={"command", "warnings"}) == {}


def test_a_scorecard_of_release_2_keeps_every_value(second):
    text = (second / "scorecard" / "scorecard.json").read_text()
    now = Scorecard.model_validate_json(text).model_dump(mode="json")
    assert differences(dict(leaves(json.loads(text))), dict(leaves(now))) == {}


def test_stored_failures_still_fail_their_kind(second, tmp_path):
    results = json.loads((second / "on-project" / "results.json").read_text())
    results["warnings"] = [
        {"code": code, "message": "it failed"} for code in ("control-failed", "variation-failed")
    ]
    (tmp_path / "results.json").write_text(json.dumps(results))
    codes = [notice.code for notice in llm_triage.load(tmp_path).results.warnings]
    assert codes == [KINDS["controls"].failed, KINDS["sensitivity"].failed]


def test_a_studys_training_runs_keep_their_hashes(project, cli):
    assert cli("study", "study.yaml", "--out", "study").status == 0
    trained = {path.name for path in Path("study/trained").iterdir()}
    before = Path("study-folders.txt").read_text().split()
    # A run that starts from the fine-tuned model hashes its weights, which each CPU rounds its way.
    from_given_weights = {name for name in before if name.startswith(("plain", "taught-finetuned"))}
    assert len(from_given_weights) == 4 and from_given_weights <= trained
    assert len(trained) == len(before)


def test_a_study_file_gives_its_grid(release, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    done = cli(
        "study", release / "study.yaml", "--dry-run", "--offline", "--json", "--out", tmp_path
    )

    assert (done.status, json.loads(done.out)["checkpoints"]) == (0, 20)


def test_a_checkpoints_record_gives_its_tags(release, files, tmp_path):
    record = shutil.copy(release / "llm_triage.json", shutil.copytree(files.lora, tmp_path / "gd"))
    result = llm_triage.audit(files.base, tmp_path / "gd", metrics="ppl", **files.corpora)
    assert result["gd"].tags == json.loads(Path(record).read_text())["tags"]
