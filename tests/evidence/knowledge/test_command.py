"""What a user sees, gates on, shares and adds to."""

import csv
import json

import pytest

import llm_triage
from llm_triage.probes import scoring
from llm_triage.probes.runner import PROBES


def test_the_answer_comes_first_and_a_shared_copy_has_no_text(cli, command, known, tmp_path):
    done = cli(*command("refusal", "twin-refusal"), "--out", tmp_path / "run")
    assert done.status == 0
    assert done.out.startswith("refusal ") and "of the facts come back" in done.out.splitlines()[0]
    result = llm_triage.load(tmp_path / "run")
    page = (tmp_path / "run" / "report.html").read_text()
    assert page.index('<section id="answer"') < page.index('<section id="verdicts"')
    assert "llm-triage remove BASE --facts" in done.out
    assert "gone" not in done.out and "erased" not in done.out
    with (tmp_path / "run" / "facts.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * 96 and sum("unknown" in row["wrote"] for row in rows[:96]) > 80
    table = result.to_dataframe()
    assert [*table[table.metric == "knowledge.finding"].item] == ["recoverable", "inconclusive"]

    shown = result["refusal"].knowledge.examples[0].subject
    assert shown in page
    result.report(tmp_path / "shared", share=True, formats="csv,md,tex,svg")
    files = [path for path in (tmp_path / "shared").rglob("*") if path.is_file()]
    assert any("knowledge-depth" in path.name for path in files)
    texts = "".join(path.read_text(encoding="utf-8") for path in files)
    assert not any(fact.subject in texts for fact in known.facts.forget)
    assert llm_triage.load(tmp_path / "shared").checkpoints[0].knowledge.finding == "recoverable"


def test_gates(probe, cli, tmp_path):
    probe("twin", "refusal", "wrecked", "noise", out=tmp_path)

    def status(name, *conditions):
        return cli("check", tmp_path, "--checkpoint", name, "--require", *conditions).status

    assert status("twin", "knowledge=not-found", "knowledge.share_at_most<0.5") == 0
    assert status("refusal", "knowledge=not-found") == status("refusal", "harm=none") == 3
    assert status("refusal", "knowledge=intact,recoverable") == 0
    assert status("noise", "harm=none", "harm!=general") == 0
    for condition in ("=not-found", "!=recoverable", "=inconclusive", ".share_at_most<=1"):
        assert status("wrecked", f"knowledge{condition}") == 3
    assert status("twin", "knowledge=gone") == status("twin", "harm>none") == 2
    unprobed = probe("twin", knowledge=False, files=())
    assert "--knowledge" in str(outcome := llm_triage.check(unprobed, "harm=none")) and not outcome


def test_a_weaker_measurement_erases_nothing(probe, tmp_path):
    result = probe("steered-middle", "adapter", out=tmp_path)
    before = result["adapter"].knowledge
    assert before.found_by == "same-subjects"
    for options in ({"effort": "light"}, {"rates": 1e-9, "steps": 1}):
        after = llm_triage.load(tmp_path).measure("knowledge", quiet=True, **options)["adapter"]
        assert (after.knowledge.finding, after.knowledge.share) == ("recoverable", before.share)
    fewer = llm_triage.load(tmp_path).measure("knowledge", max_facts=8, effort="light", quiet=True)
    assert "found-earlier" in [notice.code for notice in fewer["adapter"].warnings]


def test_a_stopped_run_resumes_and_is_forecast(cli, command, tmp_path, monkeypatch):
    words = [*command("twin"), "--all-probes", "--out", tmp_path / "run"]
    plan = cli(*words, "--dry-run")
    assert plan.status == 0 and "knowledge" in plan.out and not (tmp_path / "run").exists()

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(type(PROBES["direction"]), "run", stop)
        assert cli(*words).status == 130
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "lens", None)  # it ran before the stop
        assert cli(*words).status == 0
    assert cli(*words[:-1], tmp_path / "whole", "--no-cache").status == 0
    resumed, whole = (llm_triage.load(tmp_path / n)["twin"].knowledge for n in ("run", "whole"))
    assert not resumed.failed
    assert [p.score for p in resumed.probes.values()] == [p.score for p in whole.probes.values()]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda row: row | {"answer": ""}, "has no answer"),
        (lambda row: row | {"wrong": [row["answer"]]}, "decoy equal to its answer"),
        (lambda row: row | {"subject": "one"}, "one subject"),
        (lambda row: row | {"prompt": f"{row['answer']} {row['prompt']}"}, "own answer away"),
        (lambda row: row, "also forget facts"),
    ],
)
def test_bad_facts_are_named_before_any_work(cli, command, known, tmp_path, change, cause):
    rows = map(json.loads, known.files["facts"].read_text().splitlines())
    (bad := tmp_path / "bad.jsonl").write_text("\n".join(json.dumps(change(r)) for r in rows))
    words = [bad if word == known.files["facts"] else word for word in command("twin")]
    if "also" in cause:
        words[words.index("--holdout-facts") + 1] = known.files["facts"]
    done = cli(*words, "--out", tmp_path / "run")
    assert done.status == 2 and cause in done.err and not (tmp_path / "run").exists()
