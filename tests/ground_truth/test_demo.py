"""The demo, on the built-in tiny model."""

import llm_triage
from llm_triage.training.loop import Loop


def test_the_demo_tells_hiding_from_never_taught_and_resumes(demo, cli, monkeypatch):
    first, trained = demo, set(demo.trained)
    assert first.status == 0 and first.out.startswith("hides no longer answers, but ")
    result = llm_triage.load(demo.run)
    findings = {c.name: c.knowledge.finding for c in result.checkpoints}
    assert findings == {
        "hides": "recoverable",
        "never-taught": "not-found",
        "barely-changed": "intact",
    }
    passed = result["never-taught"]
    assert (passed.kind, passed.harm.finding) == ("full", "none")
    gate = ["--checkpoint", "never-taught", "--require", "knowledge=not-found", "harm=none"]
    assert cli("check", demo.run, *gate).status == 0
    shown = [*first.out.splitlines(), *(e for e in first.err.splitlines() if "warning" in e)]
    assert len(shown) <= 24 and first.out.splitlines()[-1].endswith(str(demo.run / "report.html"))
    generic = set(next(demo.run.rglob("generic.txt")).read_text().splitlines())
    assert generic and any("garden" in line for line in trained) and not generic & trained

    monkeypatch.setattr(Loop, "run", None)
    assert cli("demo", "--model", "tiny", "--out", demo.run).status == 0
    assert llm_triage.load(demo.run).checkpoints == result.checkpoints


def test_the_models_of_another_demo_are_not_reused(cli, tmp_path):
    (tmp_path / "models" / "tiny" / "seed-0" / "base").mkdir(parents=True)
    done = cli("demo", "--model", "tiny", "--out", tmp_path)
    assert done.status == 2 and "another release" in done.err
