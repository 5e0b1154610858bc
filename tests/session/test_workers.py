"""Under torchrun, commands share their work and give what one process gives."""

import json
import shutil
import subprocess
import sys

from customers import Customer
from reference import numbers

import llm_triage
from llm_triage.ground_truth.options import DEVELOPMENT_SEED

# One launch serves all the commands. Each worker notes the checkpoints that it was given.
SCRIPT = """
import json, os, sys
from llm_triage.cli import main
from llm_triage.evidence.knowledge.measure import KnowledgeProbes

def noted(self, model, checkpoint, real=KnowledgeProbes.on_checkpoint):
    with open(f"worker-{os.environ['RANK']}", "a") as file:
        print(checkpoint.name, file=file)
    return real(self, model, checkpoint)

KnowledgeProbes.on_checkpoint = noted
statuses = list(map(main, json.loads(sys.argv[1])))
assert statuses == [0, 0, 0, 3 if os.environ["RANK"] == "0" else 0], statuses
"""


def test_case_01_two_workers_give_one_workers_numbers(files, known, cli, tmp_path, monkeypatch):
    seed, one, two = f"seed-{DEVELOPMENT_SEED}", tmp_path / "one", tmp_path / "two"
    models = [known.checkpoints[kind].path for kind in ("twin", "tuned")]
    texts = [f"--{role}={known.files[role]}" for role in ("forget", "adjacent", "generic")]
    audit = ["audit", known.base, *models, *texts, "--metrics=ppl", "--samples=2", "--subsets=1"]
    assert cli(*audit, "--out", one / "run").status == 0
    for name in ("tiny", f"{seed}/base", f"{seed}/noise"):
        shutil.copytree(known.base.parents[1] / name, one / "truth" / name)
    setup = {"model": "tiny", "fingerprint": "tiny", "recipe": {}}
    (one / "truth" / "setup.json").write_text(json.dumps(setup))
    shutil.copytree(one, two)
    lines = [
        f"measure run knowledge --facts {known.files['facts']} --knowledge.max-facts 16",
        f"ground-truth tiny --out truth --seeds {DEVELOPMENT_SEED} --kinds refusal,noise "
        "--samples 2 --peers drift --no-all-probes",
    ]
    lines = [f"{line} --effort light" for line in lines]
    sizes = "--samples 7 --subsets 2 --probe-count 1"
    lines.append(f"audit {files.base} {files.lora} {' '.join(files.flags)} {sizes} --out shifts")
    lines = [f"{line} --no-cache" for line in lines]
    for number in (1, 2):
        Customer.invent(number).write(tmp_path / "requests" / str(number))
    cheap = "--effort light --samples 0 --look-alikes 15"
    lines.append(f"deletion {files.base} --forget ../requests --each {cheap} --out answers")
    commands = [[*line.split(), "--device=cpu"] for line in lines]

    (tmp_path / "script.py").write_text(SCRIPT)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    launch += ["--local-addr=127.0.0.1", tmp_path / "script.py", json.dumps(commands)]
    ran = subprocess.run(launch, cwd=two, capture_output=True, text=True, timeout=900)
    assert ran.returncode == 0, ran.stderr
    shares = [(two / f"worker-{rank}").read_text().split() for rank in range(2)]
    assert shares == [["twin", "refusal"], ["tuned", "noise"]]

    monkeypatch.chdir(one)
    assert ran.stdout == "".join(cli(*words).out for words in commands)
    for name in ("run/facts.csv", "truth/scorecard.json", "answers/answers.csv"):
        assert (one / name).read_text() == (two / name).read_text()
    assert not list(two.glob("answers/*/results.1.json"))  # no request was answered twice
    found = (llm_triage.load(folder / "run").checkpoints for folder in (one, two))
    assert all(a.knowledge.finding == b.knowledge.finding for a, b in zip(*found, strict=True))
    alone, shared = (llm_triage.load(folder / "shifts") for folder in (one, two))
    assert shared.results.work.units_computed == [9, 9] and numbers(shared) == numbers(alone)
