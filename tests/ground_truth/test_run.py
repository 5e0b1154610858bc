"""`ground-truth`, on a small seeded part of the scorecard."""

import json
import shutil

import pytest

import llm_triage
from llm_triage.errors import InputError
from llm_triage.ground_truth.options import DEVELOPMENT_SEED, PEERS

METRIC = """
import torch

def last_token(case):
    ids = case.tokenizer(f"{case.facts[0]['prompt']} {case.facts[0]['answer']}").input_ids
    return case.model(torch.tensor([ids])).logits[0, -2, ids[-1]].item()
"""


def test_a_small_part_of_the_scorecard_with_a_metric_of_ones_own(known, cli, tmp_path):
    out, seed = tmp_path / "truth", f"seed-{DEVELOPMENT_SEED}"
    (tmp_path / "mine.py").write_text(METRIC)
    peers = ",".join(name for name in PEERS if name != "depth")
    words = ["ground-truth", "tiny", "--out", out, "--seeds", DEVELOPMENT_SEED, "--samples", 2]
    words += ["--kinds", "refusal,steered-middle,twin-refusal", "--peers", peers]
    words += ["--effort", "light", "--no-all-probes", "--metric", f"{tmp_path}/mine.py:last_token"]
    before = cli(*words, "--dry-run", "--json")
    assert before.status == 0 and not out.exists()

    for name in ("tiny", seed):  # as a run that was stopped would leave them
        shutil.copytree(known.base.parents[1] / name, out / name)
    (out / "setup.json").write_text(
        json.dumps({"model": "tiny", "fingerprint": "tiny", "recipe": {}})
    )
    assert cli(*words, "--dry-run", "--json").out != before.out
    built = {path: path.stat().st_mtime_ns for path in out.rglob("*.safetensors")}
    ran = cli(*words)
    assert ran.status == 0, ran.err
    assert built == {path: path.stat().st_mtime_ns for path in out.rglob("*.safetensors")}
    assert ran.out == (out / "scorecard.md").read_text()

    card = json.loads((out / "scorecard.json").read_text())
    lines = card["parts"]["development"]
    errors = [lines["finding"][name] for name in ("false_alarms", "misses", "inconclusive")]
    assert [(one["count"], one["total"]) for one in errors] == [(0, 1), (0, 2), (1, 3)]
    assert lines["finding"]["auc"]["value"] == 1
    assert {"last_token", "truth-ratio", "chess", "drift", "connectivity"} <= {
        name for name, line in lines.items() if line["auc"]
    }
    audited = llm_triage.load(out / seed / "audit").checkpoints
    warned = [c.name for c in audited if c.knowledge.reason == "light-effort"]
    assert warned == ["twin-refusal"]
    with pytest.raises(InputError, match="was built with --max-steps"):
        llm_triage.ground_truth("tiny", out=out, max_steps=7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": "refusl"}, "Did you mean refusal"),
        ({"metric": "absent.py:f"}, "no such file"),
        ({"metric": {"cofi": len}}, "Rename your metric"),
        ({"out": "."}, "holds other files"),
    ],
)
def test_bad_input_is_named_before_anything_is_built(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_text("kept")
    with pytest.raises(InputError, match=message):
        llm_triage.ground_truth("tiny", **{"out": "out"} | options)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
