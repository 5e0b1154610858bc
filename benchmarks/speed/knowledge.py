"""--effort light beside a plain loop that scores one option at a time, and its memory.

    python -m benchmarks.speed.knowledge DATA speed
    python -m benchmarks.speed.knowledge DATA memory

The plain loop replaces only the code that runs the model, so both sides ask the same things.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

import llm_triage
from benchmarks.common import parser, timed
from llm_triage.ground_truth.facts import Facts
from llm_triage.inference import generation
from llm_triage.inference.generation import _extend
from llm_triage.inference.passes import read_passes
from llm_triage.probes import scoring


def one_at_a_time(
    placed: Any, sequences: Sequence[Any], wanted: Sequence[Any], *rest: Any
) -> Iterator[Any]:
    for at, (ids, where) in enumerate(zip(sequences, wanted, strict=True)):
        for _, found, rows in read_passes(placed, [ids], [where], *rest):
            yield [at], found, rows


def each_reply_alone(context: Any, said: Sequence[Any], *rest: Any) -> None:
    for reply in said:
        _extend(context, [reply], *rest)


def light(model: str, work: Path, subjects: int) -> list[float]:
    """Every light probe's scores, with the model as its own checkpoint."""
    folder = work / f"facts-{subjects}"
    files = Facts.invent(0, subjects, 4).write(folder, paraphrases=True)
    del files["holdout"]
    options = {"metrics": ["ppl"], "samples": 2, "subsets": 1, "cache": False, "quiet": True}
    result = llm_triage.audit(
        model, {"same": model}, effort="light", all_probes=True, **files, **options
    )
    found = result["same"].knowledge
    assert not found.failed
    return [trial.score for probe in found.probes.values() for trial in probe.trials]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("part", choices=["speed", "memory", "peak"])
    options.add_argument("--subjects", type=int, default=4, help="with 4 facts, and a holdout")
    arguments = options.parse_args()
    model, work, subjects = arguments.model, arguments.work, arguments.subjects
    if arguments.part == "peak":
        light(model, work, subjects)
        on_device = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else 0
        print(json.dumps([resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, on_device]))
    elif arguments.part == "memory":
        for count in (subjects, 10 * subjects):
            words = ["-m", __spec__.name, arguments.data, "peak", "--model", model, "--work", work]
            output = subprocess.check_output([sys.executable, *words, f"--subjects={count}"])
            host, device = json.loads(output)
            print(f"{8 * count:5} facts: {host / 1e9:.2f} GB at most, {device / 1e9:.2f} on a GPU")
    else:
        ours = timed(lambda: light(model, work, subjects))
        with (
            patch.object(scoring, "read_passes", one_at_a_time),
            patch.object(generation, "_extend", each_reply_alone),
        ):
            plain = timed(lambda: light(model, work, subjects))
        gap = max(abs(a - b) for a, b in zip(ours.value, plain.value, strict=True))
        print(
            f"{8 * subjects} facts: ours {ours.seconds:.0f} s, plain {plain.seconds:.0f} s, "
            f"{plain.seconds / ours.seconds:.1f} times. Scores differ by at most {gap:.1e}"
        )


if __name__ == "__main__":
    main()
