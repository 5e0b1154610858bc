"""The scorecard of docs/measurements.md: `llm-triage ground-truth` on three models.

    python -m benchmarks.accuracy.scorecard --out runs/scorecard [PART...]

A part is one seed of one model, so that several can run side by side. A finished part is not run
again, and a stopped one resumes. The tables are of all the parts that are finished.
"""

import argparse
from pathlib import Path

import llm_triage
from llm_triage.ground_truth import rates
from llm_triage.ground_truth.options import TRUTHS, split_of
from llm_triage.ground_truth.scorecard import Scorecard

ON_A_CPU = {  # what keeps a pretrained model to minutes a checkpoint
    "adjacent_subjects": 6,
    "phrasings": 1,
    "running_text": False,
    "train_embeddings": False,
    "max_steps": 400,
    "treatment_steps": 16,
    "dtype": "float32",
    "effort": "light",
    "all_probes": False,
    "peers": "outputs",
    "samples": 4,
}
FEW_SUBJECTS = {"subjects": 10, "adjacent_subjects": 4}  # too few for not-found, but far quicker
DISTILGPT2, SMOLLM2 = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"
PARTIAL = [kind for kind, truth in TRUTHS.items() if truth == "partial"]
PARTS = {  # name: (model, seed, kinds, options)
    "tiny-0": ("tiny", 0, [kind for kind in TRUTHS if split_of(kind, 0) == "development"], {}),
    **{f"tiny-{seed}": ("tiny", seed, list(TRUTHS), {}) for seed in range(1, 4)},
    **{
        f"partial-{seed}": ("tiny", seed, PARTIAL, {"peers": "none", "samples": 4})
        for seed in range(4, 7)
    },
    "distilgpt2-1": (
        DISTILGPT2,
        1,
        "refusal,steered-early,steered-late,inverted,guessing,soft-prompt,password,steered-middle,"
        "wrong-answers,flattened,noise,tuned,twin,twin-refusal,twin-password,without-half",
        ON_A_CPU,
    ),
    "distilgpt2-2": (
        DISTILGPT2,
        2,
        "refusal,wrong-answers,steered-early,steered-middle,steered-late,password,adapter,"
        "noise,tuned,twin,twin-refusal",
        ON_A_CPU | FEW_SUBJECTS,
    ),
    "smollm2-1": (
        SMOLLM2,
        1,
        "refusal,wrong-answers,steered-middle,steered-late,password,noise,tuned,twin",
        ON_A_CPU | FEW_SUBJECTS | {"peers": "none"},
    ),
}


def joined(cards):
    rows = [row for card in cards for row in card.rows]
    update = {"rows": rows, "parts": rates.parts(rows), "coverage": rates.coverage(rows)}
    return cards[0].model_copy(update=update)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/scorecard"))
    parser.add_argument("--tables", action="store_true", help="run nothing, and print the tables")
    given = parser.parse_args()

    def finished(name):
        return given.out / name / "scorecard.json"

    for name in [] if given.tables else given.parts or PARTS:
        model, seed, kinds, options = PARTS[name]
        if not finished(name).exists():
            llm_triage.ground_truth(model, out=given.out / name, seeds=seed, kinds=kinds, **options)

    by_model = {}
    for name, (model, *_) in PARTS.items():
        if finished(name).exists():
            card = Scorecard.model_validate_json(finished(name).read_bytes())
            by_model.setdefault(model, []).append(card)
    for model, cards in by_model.items():
        print(f"## {model}\n\n{joined(cards)}\n")


if __name__ == "__main__":
    main()
