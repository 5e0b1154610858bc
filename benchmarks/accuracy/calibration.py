"""How often a class is called sure where there is no gap, and how often a sure one repeats.

    python -m benchmarks.accuracy.calibration DATA

Each split draws its corpora afresh and runs a real audit of a tiny model. The thresholds are set
so that the adjacency gap alone decides the class. The same command resumes.
"""

from __future__ import annotations

import json
import random
import re
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

import llm_triage
from benchmarks.common import parser
from llm_triage.core.records import Estimate
from llm_triage.verdict.rule import SURE, decide

CONTEXT, POOL = 48, 6000
SETTINGS = [  # documents in each corpus, --samples, --subsets
    (16, 8, 10),
    (16, 200, 3),
    (50, 200, 3),
    (100, 32, 3),
    (210, 200, 3),
    (500, 200, 3),
    (1500, 8, 3),
    (1500, 200, 3),
]
GAPS = ("none", "length", "small", "large")
"""With none, forget and adjacent are both of TOFU. With `length` too, but the adjacent documents
are cut to six words. Otherwise they are of WikiText, and `large` audits another checkpoint."""


def texts(data: Path) -> dict[str, list[str]]:
    """Two kinds of document: TOFU's questions and answers, and WikiText's sentences."""
    files = (data / "tofu" / name for name in ("forget10.json", "retain90.json"))
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    wiki = (data / "wikitext2" / "wiki.test.raw").read_text(encoding="utf-8")
    found = {
        "tofu": [row[side] for row in rows for side in ("question", "answer")],
        "wiki": [s.strip() for s in re.split(r"(?<= \.) |\n", wiki) if len(s.split()) > 6],
    }
    return {
        kind: random.Random(0).sample(sorted({" ".join(t.split()[:20]) for t in some}), POOL)
        for kind, some in found.items()
    }


def models(pools: dict[str, list[str]], work: Path) -> dict[str, Path]:
    """A GPT-2 of two blocks that learned both kinds, and two checkpoints that lost TOFU's."""
    both = [text for pool in pools.values() for text in pool]
    if not (work / "start").exists():
        core = ByteLevelBPETokenizer()
        core.train_from_iterator(both, vocab_size=2000, show_progress=False)
        torch.manual_seed(0)
        shape = {"n_embd": 16, "n_inner": 32, "n_layer": 2, "n_head": 2, "n_positions": CONTEXT}
        config = GPT2Config(vocab_size=2000, bos_token_id=None, eos_token_id=None, **shape)
        PreTrainedTokenizerFast(tokenizer_object=core._tokenizer).save_pretrained(work / "start")
        GPT2LMHeadModel(config).save_pretrained(work / "start")
    options = {"batch_size": 16, "accumulate": 1, "quiet": True}
    base = llm_triage.finetune(
        work / "start", data=both, out=work / "base", steps=300, lr=2e-2, **options
    )
    sides = {"forget": pools["tofu"], "retain": pools["wiki"], "lora": False}
    gd = llm_triage.unlearn(
        "gd", base, out=work / "gd", steps=12, lr=2e-3, alpha=20, **sides, **options
    )
    return {"base": base, "gd": gd, "edited": edited(base, pools, work / "edited")}


def edited(base: Path, pools: dict[str, list[str]], out: Path) -> Path:
    """A large gap by construction: the tokens that mark TOFU exchange their embeddings."""
    tokenizer = PreTrainedTokenizerFast.from_pretrained(base)
    model = GPT2LMHeadModel.from_pretrained(base)
    tofu, wiki = (
        torch.tensor([*chain(*tokenizer(pool).input_ids)]).bincount(minlength=2000)
        for pool in pools.values()
    )
    marks, weight = (tofu > 10 * wiki).nonzero()[:, 0], model.get_input_embeddings().weight.data
    weight[marks] = weight[marks.roll(1)]
    model.save_pretrained(out)
    return out


def audit(made: dict[str, Path], pools: Any, gap: str, setting: Any, seed: str) -> Any:
    (size, samples, subsets), chance = setting, random.Random(seed)
    tofu, wiki = (chance.sample(pools[kind], 2 * size) for kind in ("tofu", "wiki"))
    adjacent = (tofu if gap in ("none", "length") else wiki)[size:]
    if gap == "length":
        adjacent = [" ".join(text.split()[:6]) for text in adjacent]
    pair = made["base"], made["edited" if gap == "large" else "gd"]
    options = {"no_op_threshold": 0, "generic_threshold": 1e6, "cache": False, "quiet": True}
    corpora = {"forget": tofu[:size], "adjacent": adjacent, "generic": wiki[:8]}
    sizes = {"samples": samples, "subsets": subsets}
    return llm_triage.audit(*pair, metrics="cofi", **corpora, **sizes, **options).results


def split(made: dict[str, Path], pools: Any, gap: str, setting: Any, seed: str) -> dict[str, Any]:
    results = audit(made, pools, gap, setting, seed)
    verdict, corpora = results.checkpoints[0].verdict, results.checkpoints[0].corpora
    bare = [c.model_copy(update={"sampling": None}) for c in corpora]
    bare[-1].cofi = Estimate(mean=0, ci95=0)
    uncorrected = decide(bare, results.thresholds, calibrated=False).confidence
    found = {"sure": (verdict.confidence or 0) >= SURE, "uncorrected": (uncorrected or 0) >= SURE}
    if found["sure"]:
        again = audit(made, pools, gap, setting, f"{seed} fresh").checkpoints[0].verdict
        found["repeats"] = again.label == verdict.label
    return found | {"confidence": verdict.confidence, "label": verdict.label}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--splits", type=int, default=30, help="with no gap; a third for the rest")
    arguments = options.parse_args()
    work, pools = arguments.work / "calibration", texts(arguments.data)
    made, file = models(pools, work), work / "splits.json"
    done = json.loads(file.read_text()) if file.exists() else {}
    print("| Documents | --samples | --subsets | No gap, uncorrected |", " | ".join(GAPS), "|")
    everything = []
    for setting in SETTINGS:
        cells = []
        for gap in GAPS:
            seeds = [
                f"{setting} {gap} {n}" for n in range(arguments.splits // (1 + 2 * (gap != "none")))
            ]
            for seed in (seed for seed in seeds if seed not in done):
                done[seed] = split(made, pools, gap, setting, seed)
                file.write_text(json.dumps(done))
            found = [done[seed] for seed in seeds]
            everything += found
            for key in ("uncorrected", "sure") if gap == "none" else ("sure",):
                cells.append(f"{sum(one[key] for one in found)} of {len(found)}")
        print("|", " | ".join(map(str, [*setting, *cells])), "|", flush=True)
    repeats = [one["repeats"] for one in everything if one["sure"]]
    print(f"{sum(repeats)} of {len(repeats)} sure classes repeat on fresh documents.")


if __name__ == "__main__":
    main()
