"""For gpu_check.py: whole commands at Llama-3.1-8B's shape, each beside its forecast.

The models are the tiny base and its twin, widened. They are on the GPU from the start, so the time
to read them from a disk is not in the figures.
"""

import statistics
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import torch
from shapes import configuration
from transformers import AutoModelForCausalLM

import llm_triage
from benchmarks.common import DEVICE, timed
from benchmarks.widening import widened
from llm_triage.core.settings import ROLES, Protocol, Runtime, take
from llm_triage.evidence.registry import select
from llm_triage.pipeline.dry_run import forecast
from llm_triage.session.request import Request
from llm_triage.training.loop import Loop

ON_GPU = DEVICE.type == "cuda"
SMALL = {"vocab_size": 2048, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 4}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 32}
TIMED_STEPS = 8 if ON_GPU else 2


def large(folder, **changes):
    config = configuration("Llama-3.1-8B", **changes if ON_GPU else SMALL)
    dtype = torch.bfloat16 if ON_GPU else torch.float32
    return widened(AutoModelForCausalLM.from_pretrained(folder), config, dtype, DEVICE)


def watched(work):
    """Its value, and its seconds, peak bytes and mean GPU load in per cent."""
    loads, finished = [], threading.Event()

    def watch():
        with suppress(ImportError):  # it takes nvidia-ml-py
            while ON_GPU and not finished.wait(0.2):
                loads.append(torch.cuda.utilization())

    threading.Thread(target=watch, daemon=True).start()
    held = torch.cuda.memory_allocated() if ON_GPU else 0
    try:
        found = timed(work)
    finally:
        finished.set()
    figures = {"seconds": found.seconds, "peak": held + found.extra_bytes, "held_before": held}
    return found.value, figures | {"load": statistics.fmean(loads) if loads else None}


def audited(known, corpora, **options):
    """The twin's record, and the figures with both forecasts of --dry-run."""
    base, twin = large(known.base), large(known.checkpoints["twin"].path)
    with tempfile.TemporaryDirectory() as folder:
        base.config.save_pretrained(folder)
        runtime = Runtime(device=DEVICE.type, memory="80GB", cache=False, quiet=True)
        request = Request(
            Path(folder),
            {},
            dict.fromkeys(ROLES) | corpora,
            protocol=take(Protocol, options),
            runtime=runtime,
            evidence=select(options),
        )
        assumed = forecast(request)
    loaded = {"base": base, "checkpoints": {"twin": twin}, "tokenizer": known.base}
    runtime = Runtime(cache=False, quiet=True)
    plan = forecast(replace(request, **loaded, runtime=runtime))
    options |= {"tokenizer": known.base, "cache": False, "quiet": True}
    result, figures = watched(lambda: llm_triage.audit(base, {"twin": twin}, **corpora | options))
    figures |= {"forecast": plan.seconds, "forecast_from_configuration": assumed.seconds}
    return result["twin"], figures | {"planned": plan.memory_bytes}


def facts_alone(known):
    """The twin never saw the facts, so every probe and the control run."""
    files = {name: path for name, path in known.files.items() if "facts" in name}
    effort = {} if ON_GPU else {"steps": 2, "rates": [1e-3]}
    twin, figures = audited(known, {}, **files, knowledge=effort or True)
    found = twin.knowledge
    if found is None:
        return False, [str(notice) for notice in (twin.error, *twin.warnings)]
    figures |= {"facts": found.facts, "finding": found.finding, "reason": found.reason}
    figures |= {"control": found.control and found.control.model_dump()}
    figures |= {"failed": {name: str(error) for name, error in found.failed.items()}}
    figures |= {"probes": {name: probe.seconds for name, probe in found.probes.items()}}
    return not found.failed and (found.finding == "not-found" or not ON_GPU), figures


def quick(known):
    """On the facts' own short lines. From the configuration, the forecast is for full windows."""
    corpora = {role: known.files[role] for role in ROLES}
    small = {} if ON_GPU else {"samples": 2, "metrics": "cofi"}
    twin, figures = audited(known, corpora, quick=True, **small)
    return twin.verdict is not None, figures | {"class": twin.verdict and twin.verdict.label}


class _Timed(BaseException):
    pass


def step_of_remove(known):
    """It trains all weights, which takes several GPUs at 8B. So this has 4 of the 32 blocks."""
    model, step, seconds = large(known.base, num_hidden_layers=4), Loop._step, []

    def timed_step(loop, number):
        started, row = time.monotonic(), step(loop, number)  # it ends by reading the gradient
        seconds.append(time.monotonic() - started)
        if len(seconds) == TIMED_STEPS:
            raise _Timed
        return row

    def work():
        files = {name: known.files[name] for name in ("facts", "adjacent_facts")}
        options = {"tokenizer": known.base, "own_text": 0, "held_back": 0}
        with tempfile.TemporaryDirectory() as folder, suppress(_Timed):
            llm_triage.remove(model, out=Path(folder, "out"), quiet=True, **files, **options)

    with patch.object(Loop, "_step", timed_step):
        _, figures = watched(work)
    figures |= {"weights": model.num_parameters(), "a_step": statistics.median(seconds)}
    return len(seconds) == TIMED_STEPS, figures
