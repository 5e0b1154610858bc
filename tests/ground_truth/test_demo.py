"""The demo, on the built-in tiny model."""

import llm_triage
from llm_triage.training.learner import Learner
from llm_triage.training.loop import Loop


def test_the_demo_tells_hiding_from_never_taught_and_resumes(cli, tmp_path, monkeypatch):
    trained, cross_entropy = set(), Learner.cross_entropy

    def watched(self, batch):
        is_attack = self.tokenizer is None  # on a copy, which the audit throws away
        if any(w.requires_grad for w in self.model.parameters()) and in_training and not is_attack:
            trained.update(self.tokenizer.batch_decode(batch.ids, skip_special_tokens=True))
        return cross_entropy(self, batch)

    def run(self, *arguments, run=Loop.run):
        in_training.append(True)
        run(self, *arguments)
        in_training.pop()

    in_training = []
    monkeypatch.setattr(Learner, "cross_entropy", watched)
    monkeypatch.setattr(Loop, "run", run)
    command = ["demo", "--model", "tiny", "--out", tmp_path]
    first = cli(*command)
    assert first.status == 0 and first.out.startswith("hides no longer answers, but ")
    result = llm_triage.load(tmp_path)
    findings = {c.name: c.knowledge.finding for c in result.checkpoints}
    assert findings == {
        "hides": "recoverable",
        "never-taught": "not-found",
        "barely-changed": "intact",
    }
    passed = result["never-taught"]
    assert (passed.kind, passed.harm.finding) == ("full", "none")
    gate = ["--checkpoint", "never-taught", "--require", "knowledge=not-found", "harm=none"]
    assert cli("check", tmp_path, *gate).status == 0
    shown = [*first.out.splitlines(), *(e for e in first.err.splitlines() if "warning" in e)]
    assert len(shown) <= 24 and first.out.splitlines()[-1].endswith(str(tmp_path / "report.html"))
    generic = set(next(tmp_path.rglob("generic.txt")).read_text().splitlines())
    assert generic and any("garden" in line for line in trained) and not generic & trained

    monkeypatch.setattr(Loop, "run", None)
    assert cli(*command).status == 0
    assert llm_triage.load(tmp_path).checkpoints == result.checkpoints


def test_the_models_of_another_demo_are_not_reused(cli, tmp_path):
    (tmp_path / "models" / "tiny" / "seed-0" / "base").mkdir(parents=True)
    done = cli("demo", "--model", "tiny", "--out", tmp_path)
    assert done.status == 2 and "another release" in done.err
