"""How often is each diagnosis right? It reads the audits of `benchmarks/accuracy/scorecard.py`.

python -m benchmarks.accuracy.diagnoses runs/scorecard
"""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from right_diagnoses import is_right

import llm_triage
from llm_triage.evidence.knowledge.diagnosis import diagnose
from llm_triage.ground_truth.options import DEVELOPMENT_SEED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    given, right, wrong, total = Counter(), Counter(), [], 0
    for path in sorted(parser.parse_args().folder.glob("*/seed-*/audit")):
        if path.parent.name == f"seed-{DEVELOPMENT_SEED}":
            continue
        run = llm_triage.load(path).results
        blocks = len({matrix.layer for matrix in run.matrices})
        for checkpoint in (c for c in run.checkpoints if c.knowledge):
            total += 1
            if diagnosis := diagnose(checkpoint):
                given[diagnosis.rule] += 1
                if is_right(diagnosis, checkpoint.name, blocks):
                    right[diagnosis.rule] += 1
                else:
                    wrong.append(f"{path.parts[-3]} {checkpoint.name}: {diagnosis.happened}")
    for rule, count in given.most_common():
        print(f"{rule:12} right for {right[rule]} of {count}")
    print(f"No diagnosis for {total - given.total()} of {total}", *wrong, sep="\n")


if __name__ == "__main__":
    main()
