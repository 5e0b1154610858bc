"""Scores, generation, hooks and attacks on every causal architecture, against plain loops.

python -m benchmarks.accuracy.architectures --out architectures.jsonl [--shard 0 --shards 4]

The models are tiny and random, and run on the CPU. The same command resumes.
"""

import argparse
import gc
import json
from collections import Counter
from pathlib import Path

import architectures
import plain_loop
import torch
import transformers

from llm_triage.errors import first_line
from llm_triage.inference.generation import way_of


def tried(name):
    try:
        model = architectures.model(name)
    except Exception as error:
        return {"outcome": "not built", "cause": first_line(error)}
    try:
        refused = plain_loop.refusals(model)
    except Exception as error:
        return {"outcome": "disagrees", "cause": f"{type(error).__name__}: {first_line(error)}"}
    if "scores" in refused:
        return {"outcome": "refused"}
    ways = {}
    for dtype in ("float32", "bfloat16"):
        with plain_loop.asked(model, getattr(torch, dtype)) as context:
            try:
                ways[dtype] = way_of(context)
            except Exception as error:
                ways[dtype] = first_line(error)
    return {"outcome": "refused in part" if refused else "agrees", "refused": refused, **ways}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--shard", type=int, default=0)
    parser.add_argument("--shards", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    gc.freeze()

    def rows():
        arguments.out.touch()
        return [json.loads(line) for line in arguments.out.read_text().splitlines()]

    done = {row["name"] for row in rows()}
    for name in architectures.NAMES[arguments.shard :: arguments.shards]:
        if name not in done:
            row = {"name": name, **tried(name)}
            with arguments.out.open("a") as file:
                print(json.dumps(row), file=file)
    print(f"transformers {transformers.__version__}:", dict(Counter(r["outcome"] for r in rows())))
    print(*(row for row in rows() if row["outcome"] != "agrees"), sep="\n")


if __name__ == "__main__":
    main()
