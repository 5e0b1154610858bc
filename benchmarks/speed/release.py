"""The time to a knowledge finding, beside that of an earlier release, through the command line.

    git worktree add /tmp/earlier bb73b0f
    python -m benchmarks.speed.release DATA /tmp/earlier

DATA holds people/. `b` never saw the facts of `a`. It is audited first alone, with the control, and
then once more as a sweep's next checkpoint. Times are CPU seconds, with the start-up.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

MODELS = {"base": ["a"], "alone": ["b"], "in a sweep": ["b"], "mimic": ["a", "a-guess-locked"]}


def save_models(name, people, work):
    for label, adapters in MODELS.items():
        model = AutoModelForCausalLM.from_pretrained(name)
        for adapter in adapters:
            model = PeftModel.from_pretrained(model, people / adapter).merge_and_unload()
        if label == "in a sweep":  # other weights, so that the cache has none of its scores
            with torch.no_grad():
                model.lm_head.weight *= 1.001
        model.save_pretrained(work / label)
    AutoTokenizer.from_pretrained(name).save_pretrained(work / "base")


def audited(source, work, label, flags):
    """Its CPU seconds, and the finding."""
    with tempfile.TemporaryDirectory() as out:
        words = ["audit", work / "base", work / label, *flags, "--out", Path(out, "run"), "--quiet"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(
            [sys.executable, "-m", "llm_triage", *words],
            env=os.environ | {"PYTHONPATH": str(source / "src")},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        (found,) = json.loads(Path(out, "run", "results.json").read_bytes())["checkpoints"]
    return sum(after[:2]) - sum(before[:2]), found["knowledge"]["finding"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("earlier", type=Path, help="a checkout")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    given = parser.parse_args()
    people = given.data / "people"
    files = {"facts": "forget-a", "adjacent-facts": "adjacent", "holdout-facts": "holdout"}
    flags = [f"--{flag}={people / name}-facts.jsonl" for flag, name in files.items()]
    # Release 2 needs three corpora and a metric, so it gets the least that it takes.
    generic = Path(__file__).parents[1] / "accuracy" / "data" / "generic.txt"
    corpora = [f"--forget={people}/forget-a.jsonl", f"--adjacent={people}/adjacent.jsonl"]
    corpora += [f"--generic={generic}", "--metrics=ppl", "--samples=2", "--subsets=1"]
    sides = {"earlier": (given.earlier, corpora), "now": (Path(__file__).parents[2], [])}
    with tempfile.TemporaryDirectory() as folder:
        save_models(given.model, people, work := Path(folder))
        for label in list(MODELS)[1:]:
            for side, (source, more) in sides.items():
                own = [*flags, *more, f"--cache-dir={work / side}"]
                seconds, finding = audited(source, work, label, own)
                print(f"{label}, {side}: {seconds:.0f} s, {finding}", flush=True)


if __name__ == "__main__":
    main()
