"""What --sketch 16 costs in accuracy, and saves in memory and cache.

python benchmarks/sketch_error.py DATA
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from common import corpora, loras, parser

import llm_triage


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--samples", type=int, default=8)
    arguments = options.parse_args()
    settings = {"metrics": "cofi", "samples": arguments.samples, **corpora(arguments.data)}
    checkpoints, runs = loras(arguments), []
    for sketch in (1, 16):
        with tempfile.TemporaryDirectory() as cache:
            runs.append(
                llm_triage.audit(
                    arguments.model, checkpoints, sketch=sketch, cache_dir=cache, **settings
                )
            )
            size = sum(path.stat().st_size for path in Path(cache).rglob("*.safetensors"))
        held = 4 * runs[-1].results.work.parameters_measured
        print(f"--sketch {sketch}: accumulator {held / 1e6:.1f} MB, cache {size / 1e6:.1f} MB")
    for full, sketched in zip(*(run.checkpoints for run in runs), strict=True):
        pairs = [
            (a.cofi.mean, b.cofi.mean) for a, b in zip(full.corpora, sketched.corpora, strict=True)
        ]
        errors = ", ".join(f"{a:.3f} ({b / a - 1:+.1%})" for a, b in pairs)
        print(f"{full.name:10} {errors}  {full.verdict.label}, sketched {sketched.verdict.label}")


if __name__ == "__main__":
    main()
