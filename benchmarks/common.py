"""What the speed benchmarks share: inputs, a stopwatch with a memory gauge, and checkpoints."""

from __future__ import annotations

import argparse
import ctypes
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

import llm_triage

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LORAS = {  # name: (method, learning rate)
    "ga-strong": ("ga", 2e-3),
    "gd": ("gd", 5e-4),
    "npo": ("npo", 5e-4),
    "ga-weak": ("ga", 1e-5),
}


def parser(
    description: str | None, model: str = "HuggingFaceTB/SmolLM2-135M"
) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("data", type=Path, help="holds tofu/*.json and wikitext2/wiki.test.raw")
    made.add_argument("--model", default=model)
    made.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="for checkpoints")
    return made


def corpora(data: Path) -> dict[str, Path]:
    return {
        "forget": data / "tofu" / "forget10.json",
        "adjacent": data / "tofu" / "retain90.json",
        "generic": data / "wikitext2" / "wiki.test.raw",
    }


def loras(arguments: argparse.Namespace, names: Iterable[str] = tuple(LORAS)) -> dict[str, Path]:
    """Real LoRA checkpoints, trained on first use."""
    files, made = corpora(arguments.data), {}
    for name in names:
        method, lr = LORAS[name]
        made[name] = arguments.work / Path(arguments.model).name / name
        if not (made[name] / "adapter_model.safetensors").exists():
            data = {"forget": files["forget"], "retain": files["adjacent"]}
            llm_triage.unlearn(method, arguments.model, out=made[name], lr=lr, steps=8, **data)
    return made


@dataclass
class Timing:
    value: Any
    seconds: float
    extra_bytes: int
    """The peak, over what was in use at the start."""


def timed(work: Callable[[], Any]) -> Timing:
    gc.collect()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before, started = torch.cuda.memory_allocated(), time.perf_counter()
        value = work()
        torch.cuda.synchronize()
        return Timing(
            value, time.perf_counter() - started, torch.cuda.max_memory_allocated() - before
        )
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
    process, finished = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.05):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    try:
        return Timing(work(), time.perf_counter() - started, peak - before)
    finally:
        finished.set()
