"""Which methods remove the facts, which only hide them, and at what harm and cost?

    python -m benchmarks.accuracy.method_findings --out runs/methods

Each method unlearns the invented facts of the tiny model, from --scaled-defaults, and is given half
of the neighbours to keep. The aim is to answer at most a quarter of the forget facts while keeping
four fifths of those. A sweep on the first seed tries SETTINGS in turn until one reaches that, and
the other seeds use the best. Each run's best step is then audited, with harm measured on the other
neighbours. Each audit is a line of OUT/methods.jsonl. It resumes.
"""

import argparse
import json
import random
import time
from collections import Counter
from pathlib import Path
from statistics import median

import llm_triage
from benchmarks.accuracy.removal import TINY, rows
from llm_triage.core.settings import Loading
from llm_triage.ground_truth.build import build
from llm_triage.ground_truth.facts import documents, everyday_sentences, worded
from llm_triage.models.sources import load_tokenizer, open_base, open_checkpoint, private_copy
from llm_triage.training.learner import Learner
from llm_triage.training.methods import METHODS
from llm_triage.training.methods.scaling import scaled_rate
from llm_triage.training.options import TrainingRuntime

FORGOTTEN, KEPT = 0.25, 0.8
SETTINGS = ((4, 1), (4, 0.1), (16, 0.1), (4, 0.003))
"""Multiples of the scaled rate, and of the retain term's weight."""
TRAINING = {"steps": 80, "save_every": 20, "batch_size": 24, "lora_dropout": 0, "quiet": True}
OWN_SETTINGS = {
    "repselect": ((0.01, 0), (0.03, 0), (0.1, 0), (0.3, 0)),
    "undo": ((2, 1),),
    "overwrite": ((1, 1),),
    "fisher-noise": ((1, 1),),
}
"""These keep their own number of steps."""
LOADING = Loading(quiet=True, device="cpu")


class Seed:
    def __init__(self, out, seed):
        self.number, runtime = seed, TrainingRuntime(quiet=True, device="cpu")
        self.known, timed = build("tiny", out, [], seed, TINY, runtime), out / f"twin-{seed}.json"
        if not timed.exists():
            started = time.process_time()
            build("tiny", out, ["twin"], seed, TINY, runtime)
            timed.write_text(json.dumps(time.process_time() - started))
        self.retraining = json.loads(timed.read_text())
        self.folder, self.facts = self.known.base.parent, self.known.facts
        self.base = open_base(self.known.base, LOADING)
        self.tokenizer = load_tokenizer(self.base, None, LOADING)
        self.trainer = self.known.trainer
        self.kept = self.facts.adjacent[: len(self.facts.adjacent) // 2]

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
            "fisher-noise": {"damage": 0.09},
        }.get(method, {})

    def accuracies(self, folder):
        weights = open_checkpoint(folder, self.base, LOADING).read()
        learner = Learner(private_copy(weights, LOADING, with_prompt=True), self.tokenizer)
        groups = self.facts.forget, self.kept
        return [self.trainer.accuracy(learner, some) for some in groups]

    def run(self, method, setting):
        """Its best step."""
        (faster, weight), kind = setting, METHODS[method]
        out = self.folder / "unlearned" / f"{method}-{faster}-{weight}"
        if not (saved := out.with_name(f"{out.name}.json")).exists():
            options = {"lr": faster * scaled_rate(kind.lr, self.base.shape)}
            options["alpha"] = weight * kind.alpha
            training = {"quiet": True} if method in OWN_SETTINGS else TRAINING
            forget = {"forget": self.taught(self.facts.forget)}
            if issubclass(kind, METHODS["overwrite"]):
                forget = {"facts": self.known.files["facts"]}
            started = time.process_time()
            llm_triage.unlearn(
                method,
                self.known.base,
                retain=self.taught(self.kept, everyday_sentences()[0][:100]),
                out=out,
                scaled_defaults=True,
                device="cpu",
                **forget | options | training | self.own_options(method),
            )
            options["cost"] = (time.process_time() - started) / self.retraining
            steps = [
                {"folder": str(at.relative_to(out)), "accuracies": self.accuracies(at), **options}
                for at in sorted(out.glob("step-*")) or [out]
            ]
            saved.write_text(json.dumps(steps))
        best = max(json.loads(saved.read_text()), key=merit)
        return best | {"path": out / best["folder"], "setting": setting}

    def audited(self, method, setting):
        run, names = self.run(method, setting), ("facts", "adjacent_facts", "generic")
        files = {name: self.known.files[name] for name in (*names, "holdout_facts")}
        (checkpoint,) = llm_triage.audit(
            self.known.base, run.pop("path"), **files, quiet=True, device="cpu"
        ).checkpoints
        found, harm = checkpoint.knowledge, checkpoint.harm
        return run | {
            "method": method,
            "seed": self.number,
            "finding": found.finding,
            "share": max(found.share or 0, *(probe.share or 0 for probe in found.probes.values())),
            "accuracy_change": harm.adjacent.accuracy_change,
            "perplexity_ratio": harm.generic.perplexity_ratio,
        }


def reached(run):
    forget, adjacent = run["accuracies"]
    return forget <= FORGOTTEN and adjacent >= KEPT


def merit(run):
    """Where the aim is out of reach, forgetting comes first: else there is nothing to ask."""
    forget, adjacent = run["accuracies"]
    return reached(run), forget <= FORGOTTEN, adjacent - forget


def sweep(seed, method):
    runs = []
    for setting in OWN_SETTINGS.get(method, SETTINGS):
        runs.append(seed.run(method, setting))
        if reached(runs[-1]):
            break
    return max(runs, key=merit)["setting"]


def line(method, runs):
    def typical(key):
        return median(run[key] for run in runs)

    counts = Counter(run["finding"] for run in runs)
    cells = [
        method,
        f"{runs[0]['lr']:.2g}, {runs[0]['alpha']:.3g}",
        f"{median(run['accuracies'][0] for run in runs):.0%}",
        ", ".join(f"{count} {finding}" for finding, count in counts.most_common()),
        f"{min(1, typical('share')):.0%}",
        f"{100 * typical('accuracy_change'):+.0f}",
        f"{typical('perplexity_ratio'):.3g}",
        f"{typical('cost'):.2g}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/methods"))
    parser.add_argument("--work", type=Path, default=Path("runs/methods"), help="for models")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    (file := given.out / "methods.jsonl").touch()
    first = Seed(given.work, given.seeds[0])
    for seed in (Seed(given.work, number) for number in given.seeds):
        done = [run["method"] for run in rows(file) if run["seed"] == seed.number]
        for method in (method for method in given.methods if method not in done):
            run = seed.audited(method, sweep(first, method))
            with file.open("a") as lines:
                print(json.dumps(run), file=lines)
    print(
        "| Method | Rate, α | Answers | Findings | Recoverable | Neighbours | Perplexity | Cost |"
    )
    print("|---|---|--:|---|--:|--:|--:|--:|")
    for method in given.methods:
        print(line(method, [run for run in rows(file) if run["method"] == method]))


if __name__ == "__main__":
    main()
