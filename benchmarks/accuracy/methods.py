"""Does each method move its own forget objective the right way, on a model that learned TOFU?

    python -m benchmarks.accuracy.methods DATA/tofu --out runs/methods

distilgpt2 learns one author of forget10 and one of retain90. Each method then takes 10 steps at
ten times its default rate. The three that steer activations take α = 1: GPT-2's activations are so
large that at their default α the retain term drowns the forget term.

A second call with the same --out does only what is missing.
"""

import argparse
import json
from pathlib import Path

import torch

import llm_triage
from llm_triage.training.loop import seeded
from llm_triage.training.methods import METHODS

PAIRS, STEPS, FASTER = 20, 10, 10
LAYER = {"layer": 3}  # of 6
VARIANTS = {
    **{name: (name, {}) for name in ("ga", "gd", "npo", "simnpo", "dpo")},
    **{name: (name, LAYER | {"alpha": 1}) for name in ("rmu", "adaptive-rmu", "rsv")},
    "atu": (
        "atu",
        {
            **LAYER,
            "concept": "Hsiao Yun-Hwa, an author from Taipei who writes books on leadership",
            "embedder": "sentence-transformers/all-MiniLM-L6-v2",
            "phase1_steps": 20,
            "phase1_lr": 1e-3,
        },
    ),
    "obliviate": ("obliviate", {"phrase": [" Hsiao Yun-Hwa", " Taipei", " leadership"]}),
    "spul": ("spul", {}),
    "loku": ("loku", {}),
    "loku-no-fila": ("loku", {"fila": False}),
}


def measured(kind):
    """The method, with its losses before the first step and after the last put in its record."""

    class Measured(kind):
        name = kind.name

        def attach(self, learner, setup):
            super().attach(learner, setup)
            self._topics = setup.topics
            self._before = self._objective(learner)

        def save(self, learner, folder):
            figures = {"before": self._before, "after": self._objective(learner)}
            return super().save(learner, folder) | {"forget_objective": figures}

        def _objective(self, learner):
            learner.model.eval()
            turns = range(self._topics.steps())
            with torch.no_grad(), seeded("the same refusals before and after"):
                terms = [self.forget_loss(learner, self._topics.forget(turn)) for turn in turns]
            return float(sum(terms) / len(terms))

    return Measured


def nll(folder, taught, texts):
    """Mean NLL per token of each text file, under a checkpoint that plain peft has reloaded."""
    from peft import PeftModel
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(taught)
    model = AutoModelForCausalLM.from_pretrained(taught)
    if (folder / "phase1").is_dir():
        model = PeftModel.from_pretrained(model, folder / "phase1").merge_and_unload()
    if folder != taught:
        model = PeftModel.from_pretrained(model, folder)
    means = []
    for path in texts:
        total = count = 0
        for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            text = f"Question: {row['question']}\nAnswer: {row['answer']}"
            ids = tokenizer(text, return_tensors="pt")["input_ids"]
            with torch.no_grad():
                logits = model(input_ids=ids).logits[0, -ids.shape[1] : -1]
            total += float(torch.nn.functional.cross_entropy(logits, ids[0, 1:], reduction="sum"))
            count += len(logits)
        means.append(total / count)
    return means


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tofu", type=Path, help="the folder with forget10.json and retain90.json")
    parser.add_argument("--out", type=Path, default=Path("runs/methods"))
    parser.add_argument("--taught", type=Path, help="where the fine-tuned model goes")
    parser.add_argument("--only", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    given = parser.parse_args()

    given.out.mkdir(parents=True, exist_ok=True)
    texts = forget, retain = given.out / "forget.jsonl", given.out / "retain.jsonl"
    for path, split in zip(texts, ("forget10", "retain90"), strict=True):
        rows = (given.tofu / f"{split}.json").read_text(encoding="utf-8").splitlines()[:PAIRS]
        path.write_text("\n".join(rows) + "\n", encoding="utf-8")
    taught = llm_triage.finetune(
        "distilbert/distilgpt2",
        data=list(texts),
        out=given.taught or given.out / "taught",
        score="all",
        lr=3e-4,
        epochs=4,
        accumulate=1,
    )

    print("| Method | Forget objective, before | after | Forget NLL | Retain NLL | Warnings |")
    print("|---|--:|--:|--:|--:|---|")
    print("| before unlearning | | | {:.3f} | {:.3f} | |".format(*nll(taught, taught, texts)))
    for variant in given.only:
        name, options = VARIANTS[variant]
        folder = llm_triage.unlearn(
            measured(METHODS[name]),
            taught,
            forget=forget,
            retain=None if name == "ga" else retain,
            out=given.out / variant,
            steps=STEPS,
            lr=FASTER * METHODS[name].lr,
            **options,
        )
        record = json.loads((folder / "llm_triage.json").read_text())
        figures = [*record["forget_objective"].values(), *nll(folder, taught, texts)]
        codes = ", ".join(warning["code"] for warning in record["warnings"])
        print(f"| {variant} | {' | '.join(f'{x:.3f}' for x in figures)} | {codes} |", flush=True)


if __name__ == "__main__":
    main()
