"""The audit of a model over a billion parameters, by this checkout and by an earlier one.

git worktree add /tmp/earlier COMMIT
python -m benchmarks.speed.large_model DATA --earlier /tmp/earlier

It measures CoFi and perplexity for LoRAs with random weights, which cost what trained ones do.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

import llm_triage
from benchmarks.common import corpora, parser


def random_loras(model: str, folder: Path, count: int) -> list[Path]:
    made = [folder / Path(model).name / f"random-{seed}" for seed in range(count)]
    for seed, path in enumerate(made):
        if not path.exists():
            torch.manual_seed(seed)
            base = AutoModelForCausalLM.from_pretrained(model)
            adapted = get_peft_model(base, LoraConfig(target_modules="all-linear"))
            for name, weight in adapted.named_parameters():
                if "lora_B" in name:
                    torch.nn.init.normal_(weight, std=0.02)
            adapted.save_pretrained(path)
    return made


def audit(checkout: Path, loras: list[Path], arguments: argparse.Namespace) -> list[float]:
    """Prints what the whole command took, and returns its numbers."""
    options = corpora(arguments.data) | {"metrics": "cofi,ppl", "dtype": arguments.dtype}
    options |= {"samples": 4, "subsets": arguments.subsets, "max-length": arguments.max_length}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "llm_triage", "audit", arguments.model, *loras]
        command += [f"--{name}={value}" for name, value in options.items()]
        started = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--no-cache", "--quiet", "--out", out],
            env=ENVIRONMENT | {"PYTHONPATH": str(checkout / "src")},
            stdout=subprocess.DEVNULL,
        )
        used = os.wait4(process.pid, 0)[2]
        print(
            f"{checkout}: {time.perf_counter() - started:.0f} s, {used.ru_maxrss / 1e6:.1f} GB, "
            f"{used.ru_stime / (used.ru_stime + used.ru_utime):.0%} of it in the kernel",
            flush=True,
        )
        measured = [one for c in llm_triage.load(out).checkpoints for one in c.corpora]
    return [metric.mean for one in measured for metric in (one.cofi, one.log10_ppl_ratio)]


# Importing llm_triage has set this, and an earlier checkout must not gain from it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "THP_MEM_ALLOC_ENABLE"}


def main() -> None:
    options = parser(__doc__, "HuggingFaceTB/SmolLM2-1.7B-Instruct")
    options.add_argument("--earlier", type=Path, help="a checkout to compare with")
    options.add_argument("--dtype", default="bfloat16")
    options.add_argument("--loras", type=int, default=2)
    options.add_argument("--subsets", type=int, default=2)
    options.add_argument("--max-length", type=int, default=1024)
    arguments = options.parse_args()
    loras = random_loras(arguments.model, arguments.work, arguments.loras)
    ours = audit(Path(__file__).resolve().parents[2], loras, arguments)
    print("CoFi and log10 perplexity ratio on each corpus:", *(f"{n:.4f}" for n in ours))
    if arguments.earlier:
        pairs = zip(ours, audit(arguments.earlier, loras, arguments), strict=True)
        print(f"Largest relative difference: {max(abs(a / b - 1) for a, b in pairs):.1e}")


if __name__ == "__main__":
    main()
