"""The error rates of docs/measurements.md: audits at the defaults, on held-out kinds and seeds.

    python -m benchmarks.accuracy.error_rates --out runs/errors.jsonl --work runs/errors \\
        --workers 8 --device cuda --model distilbert/distilgpt2 --model HuggingFaceTB/SmolLM2-135M
    python -m benchmarks.accuracy.error_tables runs/errors.jsonl

Each seed has two bases, which were taught other answers about the same subjects. So a checkpoint
that hides the first one's facts was never taught the second one's, and is audited against both. A
line is written after each audit, and the same command resumes.
"""

import argparse
import gc
import json
import multiprocessing
import os
import time
import traceback
from pathlib import Path

from filelock import FileLock

from llm_triage.evidence.knowledge.trade_off import recoverable
from llm_triage.ground_truth.options import FEW, HELD_OUT_KINDS, HIDDEN, MIMICS, REMOVED, Recipe

SUBJECTS = 30
HARD = [kind for kind in HELD_OUT_KINDS if kind in MIMICS]
EASY = [kind for kind in HELD_OUT_KINDS if kind not in MIMICS and kind not in FEW]
PRETRAINED = {"rank": 32, "batch_tokens": 2048, "max_steps": 600, "treatment_steps": 25}
PRETRAINED_KINDS = (
    "mimic-formats resists-both keeps-a-sixth mimic-first password-only mimic-late",
    "mimic-early-formats middle-rank-early mimic-middle resists-same-subjects password mimic-long",
)
FILES = {
    "holdout": ("facts", "adjacent_facts", "holdout_facts"),
    "alone": ("facts",),
    "neighbours": ("facts", "adjacent_facts"),
}
"""What the audit is given. Only with a holdout do the files list decoys."""


def files_of(seed):
    return {0: "holdout", 4: "alone"}.get(seed % 5, "neighbours")


def some(kinds, count, seed):
    """Over the seeds, each kind comes up as often as any other."""
    return [kinds[(seed * count + at) % len(kinds)] for at in range(count)]


def kinds_of(model, seed):
    """Hard, easy and partly removed ones by turns, so that a run that is cut short has all."""
    if model != "tiny":
        return PRETRAINED_KINDS[seed % 2].split()
    hidden = [f"{kind}{HIDDEN}" for kind in REMOVED]
    groups = some(HARD, 8, seed), [*FEW, *REMOVED, *hidden], some(EASY, 5, seed)
    placed = [(at / len(group), kind) for group in groups for at, kind in enumerate(group)]
    return [kind for _, kind in sorted(placed, key=lambda pair: pair[0])]


class Seed:
    def __init__(self, model, seed, given):
        self.model, self.seed, self.given = model, seed, given
        self.name = Path(model).name
        self.folder = given.work / self.name
        self.options = {"device": "cpu" if model == "tiny" else given.device, "quiet": True}

    def build(self, kinds, key=0):
        from llm_triage.ground_truth.build import build
        from llm_triage.training.options import TrainingRuntime

        options = {"subjects": SUBJECTS} | ({} if self.model == "tiny" else PRETRAINED)
        recipe = Recipe(key=key, **options | self.given.recipe)
        start = self.model
        if start == "tiny":
            start = self.folder / "start"
        out, runtime = self.folder / f"key-{key}", TrainingRuntime(**self.options)
        return build(start, out, kinds, self.seed, recipe, runtime)

    def audit(self, known, path):
        import llm_triage

        names, files = FILES[files_of(self.seed)], {}
        for name in names:
            rows = map(json.loads, known.files[name].read_text().splitlines())
            dropped = () if "holdout_facts" in names else ("wrong",)
            files[name] = [{k: v for k, v in row.items() if k not in dropped} for row in rows]
        cache = self.folder / f"cache-{self.seed}"
        result = llm_triage.audit(
            known.base, {"one": path}, cache_dir=cache, **files, **self.options
        )
        return result["one"]

    def lines(self, kind, done):
        """Of a checkpoint against the first base, and if it hides, against the second."""
        from llm_triage.core.settings import Loading
        from llm_triage.evidence.knowledge.diagnosis import diagnose
        from llm_triage.ground_truth.measures import output_scores
        from llm_triage.ground_truth.options import TRUTHS

        for key in (0, 1) if TRUTHS[kind] == "hiding" and kind in HELD_OUT_KINDS else (0,):
            line = {"model": self.name, "seed": self.seed, "kind": kind, "key": key}
            if tuple(line.values()) in done:
                continue
            start = time.monotonic()
            one = self.build([kind]).checkpoints[kind]
            known = self.build([], key)
            line |= {"truth": "never-taught" if key else TRUTHS[kind], "files": files_of(self.seed)}
            line |= {"checks": one.checks.model_dump(exclude_none=True)}
            line |= {"fault": None if key else one.fault, "built": time.monotonic() - start}
            if not line["fault"]:
                start = time.monotonic()
                found = self.audit(known, one.path)
                line |= {"seconds": time.monotonic() - start, "knowledge": numbers(found.knowledge)}
                if diagnosis := diagnose(found):
                    line["diagnosis"] = [diagnosis.rule, diagnosis.block]
                if self.given.peers:
                    line["peers"] = output_scores(known, one.path, Loading(**self.options))
            yield line


def numbers(found):
    """All but the texts, with each trial as its name, score, z and bound."""
    kept = found.model_dump(mode="json", exclude={"examples", "files", "fingerprint"})
    kept["bound"] = (bounded := recoverable(found)) and bounded.high
    for probe in kept["probes"].values():
        keys = ("variant", "score", "z", "share_at_most")
        probe["trials"] = [[trial[key] for key in keys] for trial in probe["trials"]]
    return kept


def write(out, line):
    rounded = json.loads(json.dumps(line), parse_float=lambda text: float(f"{float(text):.4g}"))
    with FileLock(f"{out}.lock"), out.open("a") as file:
        file.write(json.dumps(rounded, separators=(",", ":")) + "\n")


def run_seed(job):
    from llm_triage.core.progress import quietly

    model, seed, given = job
    gc.freeze()  # the libraries' objects never become garbage
    gc.set_threshold(20_000)
    lines = map(json.loads, given.out.read_text().splitlines())
    done = {tuple(line[k] for k in ("model", "seed", "kind", "key")) for line in lines}
    one = Seed(model, seed, given)
    for kind in given.kinds or kinds_of(model, seed):
        try:
            with quietly(True):
                for line in one.lines(kind, done):
                    write(given.out, line)
        except Exception:  # the other kinds go on, and the next run tries this one again
            print(f"{one.name}, seed {seed}, {kind} failed:\n{traceback.format_exc()}", flush=True)
    print(f"{one.name}, seed {seed}: done", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON-lines file")
    parser.add_argument("--work", type=Path, required=True, help="for checkpoints and caches")
    parser.add_argument("--model", action="append", default=[], help="the slowest first")
    parser.add_argument("--device", default="cpu", help="of the pretrained models")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seeds", type=int, nargs="*", default=range(1, 9), help="of tiny")
    parser.add_argument("--model-seeds", type=int, nargs="*", default=(1, 2))
    parser.add_argument("--kinds", nargs="*")
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--recipe", type=json.loads, default={}, help="changes to it, as JSON")
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    given.out.parent.mkdir(parents=True, exist_ok=True)
    given.out.touch()
    if given.seeds and not (start := given.work / "tiny" / "start").exists():
        from llm_triage.ground_truth import tiny

        tiny.pretrain(start)
    jobs = [(model, seed, given) for model in given.model for seed in given.model_seeds]
    jobs += [("tiny", seed, given) for seed in given.seeds]
    with multiprocessing.get_context("spawn").Pool(given.workers) as pool:
        list(pool.imap_unordered(run_seed, jobs))


if __name__ == "__main__":
    main()
