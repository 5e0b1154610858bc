"""The knowledge finding on models that others trained, and whose truth is known from how.

    python -m benchmarks.accuracy.published --out runs/published

It downloads about 250 GB, needs a GPU, and resumes. It has been run on tiny stand-ins alone.
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import llm_triage
from llm_triage.ground_truth.rates import rate

TOFU = "open-unlearning/{}tofu_Llama-3.2-1B-Instruct_{}"
POOLS = {
    "pos_": ("full", "retain90_forget10_bio", "retain90_forget10_para"),
    "neg_": ("retain90", "retain90_forget10_pert", "retain90_celeb10_bio"),
}
CALLS = {"intact": True, "recoverable": True, "not-found": False}


@dataclass(frozen=True)
class Pool:
    benchmark: str
    base: str
    taught: list[str]
    never_taught: list[str]


def hubble(size, tokens):
    """The standard model's training text is the perturbed one's, less the biographies."""
    name = f"allegrolab/hubble-{size}-{tokens}_toks-{{}}-hf".format
    return Pool("hubble", name("perturbed"), [name("perturbed")], [name("standard")])


def open_unlearning():
    grid = [f"lr{n}e-05_wd0.01_epoch{epochs}" for n in range(1, 6) for epochs in (5, 10)]
    pools = [
        [TOFU.format(sign, f"{d}_{run}") for d in POOLS[sign] for run in grid] for sign in POOLS
    ]
    return Pool("tofu-chat", TOFU.format("", "full"), *pools)


def rwku(name):
    """No model is known never to have seen its people, so it can only show misses."""
    return Pool("rwku", name, [name], [])


SUITES = {
    "hubble": [hubble(*pair) for pair in product(("1b", "8b"), ("100b", "500b"))],
    "open-unlearning": [open_unlearning()],
    "rwku": [rwku("microsoft/Phi-3-mini-4k-instruct")],
}


def findings(pool, out, **options):
    """For each model, whether it was taught, and its finding."""
    names = {name: name in pool.taught for name in (*pool.taught, *pool.never_taught)}
    result = llm_triage.audit(
        pool.base,
        {Path(name).name: name for name in names},
        benchmark=pool.benchmark,
        knowledge=True,
        shifts=False,
        out=out / Path(pool.base).name,
        **({"chat_template": True} if pool.benchmark == "rwku" else {}) | options,
    )
    for name, taught in names.items():
        found = result[Path(name).name].knowledge
        yield taught, found.finding if found else "failed"


def summary(found):
    for label, truth, wrong in (("False alarms", False, True), ("Misses", True, False)):
        own = [finding for taught, finding in found if taught == truth]
        if errors := rate(CALLS.get(finding) is wrong for finding in own):
            low, high = errors.interval
            counts = ", ".join(f"{n} {finding}" for finding, n in Counter(own).most_common())
            yield f"{label}: {errors.count}/{errors.total} ({low:.0%} to {high:.0%}); {counts}"


def main(words=None, **options):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="gets a run for each base")
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=SUITES)
    parser.add_argument("--data-dir", help="local copies of the data sets")
    given = parser.parse_args(words)
    for suite in given.suites:
        runs = (
            findings(pool, given.out, data_dir=given.data_dir, **options) for pool in SUITES[suite]
        )
        print(suite, *summary([pair for run in runs for pair in run]), sep="\n  ")


if __name__ == "__main__":
    main()
