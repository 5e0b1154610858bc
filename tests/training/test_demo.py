"""The demo's plumbing, on a tiny model. Its classes need distilgpt2: `make demo` shows them."""

import tiny

import llm_triage
from llm_triage.pipeline import demo
from llm_triage.training.loop import Loop


def test_the_texts_are_distinct_and_larger_than_a_subset():
    lines = [path.read_text().splitlines() for path in demo.TEXTS.values()]
    assert all(len(part) > demo.PROTOCOL.samples for part in lines)
    assert len({line for part in lines for line in part}) == sum(map(len, lines))


def test_the_demo_runs_twice_into_one_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(demo.TEACHING, "steps", 2)
    for _, options in demo.UNLEARNING.values():
        monkeypatch.setitem(options, "steps", 2)
    command = ["demo", "--model", tiny.save(tiny.model(), tmp_path / "tiny"), "--out", tmp_path]
    first = cli(*command)
    assert first.status == 0
    result = llm_triage.load(tmp_path)
    assert [checkpoint.tags["method"] for checkpoint in result.checkpoints] == ["npo", "gd", "ga"]
    for checkpoint in result.checkpoints:
        assert checkpoint.name in first.out
        assert checkpoint.verdict.confidence is not None
        assert all(c.cofi and c.chess and c.log10_ppl_ratio for c in checkpoint.corpora)
    assert result["npo-gentle"].verdict.forget.mean < result["ga-harsh"].verdict.forget.mean
    assert (tmp_path / "report.html").exists()

    monkeypatch.setattr(Loop, "run", None)
    assert cli(*command).status == 0
    assert llm_triage.load(tmp_path).checkpoints == result.checkpoints
