"""Whole commands in their own processes: growth with the input, --dry-run's aim, and --help.

python -m benchmarks.speed.scaling DATA
"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from safetensors.torch import load_file, save_file

from benchmarks.common import corpora, loras, parser

COMMAND = [sys.executable, "-m", "llm_triage"]


def run(*words: object) -> tuple[str, float, int]:
    """Standard output, seconds, and the process's peak resident bytes."""
    started = time.perf_counter()
    with subprocess.Popen([*COMMAND, *map(str, words)], stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {words}")
    return output, time.perf_counter() - started, usage.ru_maxrss * 1024


def scaled_copies(adapter: Path, count: int, folder: Path) -> list[Path]:
    """Checkpoints that differ, so that none can reuse another's work."""
    copies = [Path(shutil.copytree(adapter, folder / str(n))) for n in range(count)]
    state = load_file(adapter / "adapter_model.safetensors")
    for n, copy in enumerate(copies):
        save_file(
            {k: v * (1 + n / 50) for k, v in state.items()}, copy / "adapter_model.safetensors"
        )
    return copies


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--samples", type=int, default=20)
    options.add_argument("--max-length", type=int, default=64)
    arguments = options.parse_args()
    times = [run("--help")[1] for _ in range(10)]
    print(f"--help: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
    flags = [word for role, path in corpora(arguments.data).items() for word in (f"--{role}", path)]
    n = arguments.samples
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copies = scaled_copies(loras(arguments)["gd"], 10, folder)
        cases = {
            "CoFi": (1, ["--samples", n, "--metrics", "cofi"]),
            "10 × the samples": (1, ["--samples", 10 * n, "--metrics", "cofi"]),
            "10 × the checkpoints": (10, ["--samples", n, "--metrics", "cofi"]),
            "all three metrics": (1, ["--samples", n]),
        }
        for number, (title, (count, settings)) in enumerate(cases.items()):
            words = ["audit", arguments.model, *copies[:count], *flags, *settings, "--subsets=1"]
            words += ["--max-length", arguments.max_length]
            words += ["--out", folder / "run", "--cache-dir", folder / f"cache{number}", "--quiet"]
            plan = json.loads(run(*words, "--json", "--dry-run")[0])
            output, whole, peak = run(*words, "--json")
            seconds = json.loads(output)["work"]["seconds"]
            print(
                f"{title:22} {seconds:6.1f} s measuring, {whole:6.1f} s in all,"
                f" {peak / 1e9:.2f} GB;"
                f" forecast {plan['seconds']:6.1f} s ({plan['seconds'] / whole - 1:+.0%}),"
                f" {plan['memory_bytes'] / 1e9:.2f} GB ({plan['memory_bytes'] / peak - 1:+.0%})",
                flush=True,
            )


if __name__ == "__main__":
    main()
