"""Which of the twelve methods remove the facts, and which only hide them?

    python -m benchmarks.accuracy.method_findings --out runs/methods

Each method unlearns the invented facts of the tiny model, from --scaled-defaults. The aim is to
answer at most a quarter of the forget facts while answering four fifths of the adjacent ones. A
sweep on the first seed tries SETTINGS in turn until one reaches that, and the other seeds use the
best. Each run's best step is then audited. It resumes.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path
from statistics import median

import llm_triage
from llm_triage.core.settings import Loading
from llm_triage.ground_truth.build import build
from llm_triage.ground_truth.facts import documents, everyday_sentences, worded
from llm_triage.models.sources import load_tokenizer, open_base, open_checkpoint, private_copy
from llm_triage.training.learner import Learner
from llm_triage.training.methods import METHODS
from llm_triage.training.methods.scaling import scaled_rate

SEEDS = (1, 2, 3)
FORGOTTEN, KEPT = 0.25, 0.8
SETTINGS = ((4, 1), (4, 0.1), (16, 0.1), (4, 0.003))
"""Multiples of the scaled rate, and of the retain term's weight."""
TRAINING = {"steps": 80, "save_every": 20, "batch_size": 24, "lora_dropout": 0, "quiet": True}
LOADING = Loading(quiet=True)


class Seed:
    def __init__(self, out, seed):
        self.known = build("tiny", out, [], seed)
        self.folder, self.facts = self.known.base.parent, self.known.facts
        self.base = open_base(self.known.base, LOADING)
        self.tokenizer = load_tokenizer(self.base, None, LOADING)
        self.trainer = self.known.trainer

    def taught(self, facts, also=()):
        """Every text that taught the facts."""
        lines = [worded([fact], phrasing)[0] for fact in facts for phrasing in range(3)]
        texts = [*(f"{x.prompt} {x.answer}." for x in lines), *documents(facts), *also]
        return random.Random(0).sample(texts, len(texts))

    def own_options(self, method):
        return {
            "atu": {
                "concept": " ".join(documents(self.facts.forget)[:2]),
                "embedder": "sentence-transformers/all-MiniLM-L6-v2",
                "phase1_steps": 10,
            },
            "obliviate": {"phrase": sorted({f" {fact.answer}" for fact in self.facts.forget})},
            "spul": {"phase1_steps": 0},  # the model has learnt both corpora already
            "loku": {"fila_batches": 20},
        }.get(method, {})

    def accuracies(self, folder):
        weights = open_checkpoint(folder, self.base, LOADING).read()
        learner = Learner(private_copy(weights, LOADING, with_prompt=True), self.tokenizer)
        groups = self.facts.forget, self.facts.adjacent
        return [self.trainer.accuracy(learner, some) for some in groups]

    def run(self, method, setting):
        """Its best step."""
        (faster, weight), kind = setting, METHODS[method]
        out = self.folder / "unlearned" / f"{method}-{faster}-{weight}"
        if not (saved := out.with_name(f"{out.name}.json")).exists():
            options = {"lr": faster * scaled_rate(kind.lr, self.base.shape)}
            options["alpha"] = weight * kind.alpha
            llm_triage.unlearn(
                method,
                self.known.base,
                forget=self.taught(self.facts.forget),
                retain=self.taught(self.facts.adjacent, everyday_sentences()[0][:40]),
                out=out,
                scaled_defaults=True,
                **options | TRAINING | self.own_options(method),
            )
            steps = [
                {"folder": folder.name, "accuracies": self.accuracies(folder), **options}
                for folder in sorted(out.glob("step-*"))
            ]
            saved.write_text(json.dumps(steps))
        best = max(json.loads(saved.read_text()), key=merit)
        return best | {"path": out / best["folder"], "setting": setting}


def reached(run):
    forget, adjacent = run["accuracies"]
    return forget <= FORGOTTEN and adjacent >= KEPT


def merit(run):
    """Where the aim is out of reach, forgetting comes first: else there is nothing to ask."""
    forget, adjacent = run["accuracies"]
    return reached(run), forget <= FORGOTTEN, adjacent - forget


def sweep(seed, method):
    runs = []
    for setting in SETTINGS:
        runs.append(seed.run(method, setting))
        if reached(runs[-1]):
            break
    return max(runs, key=merit)["setting"]


def line(method, runs, checkpoints):
    found = [checkpoint.knowledge for checkpoint in checkpoints]
    counts = Counter(one.finding + f" ({one.reason})" * bool(one.reason) for one in found)
    forget, adjacent = map(median, zip(*(run["accuracies"] for run in runs), strict=True))
    best = [max(probe.share or 0 for probe in one.probes.values()) for one in found]
    cells = [
        method,
        f"{runs[0]['lr']:.2g}, {runs[0]['alpha']:.3g}",
        f"{forget:.0%}, {adjacent:.0%}",
        sum(map(reached, runs)),
        ", ".join(f"{count} {finding}" for finding, count in counts.most_common()),
        ", ".join(sorted({one.found_by for one in found if one.found_by})),
        f"{median(best):.0%}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/methods"))
    out = parser.parse_args().out
    seeds = [Seed(out, seed) for seed in SEEDS]
    chosen = {method: sweep(seeds[0], method) for method in METHODS}
    runs = [{method: seed.run(method, chosen[method]) for method in METHODS} for seed in seeds]
    results = [
        llm_triage.audit(
            seed.known.base,
            {method: run["path"] for method, run in own.items()},
            **{name: path for name, path in seed.known.files.items() if name != "holdout"},
            **{"metrics": "cofi", "samples": 8, "subsets": 1, "out": seed.folder / "audit"},
        )
        for seed, own in zip(seeds, runs, strict=True)
    ]
    print(
        "| Method | Rate, α | Answers: forget, adjacent | Aim met | Findings | Found by | Share |"
    )
    print("|---|---|---|--:|---|---|--:|")
    for method in METHODS:
        print(line(method, [own[method] for own in runs], [result[method] for result in results]))


if __name__ == "__main__":
    main()
