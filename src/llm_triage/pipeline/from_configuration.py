"""--dry-run on a folder with no weights: a forecast from the shapes, at assumed rates."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import torch

from llm_triage.core.records import Notice
from llm_triage.core.settings import GAUSS_NEWTON, ROLES, Protocol
from llm_triage.curvature import perplexity, traffic
from llm_triage.curvature.memory import MemoryEstimate, Plan, plan
from llm_triage.curvature.sketch import PILOT_GROUPS
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.errors import InputError
from llm_triage.evidence.registry import KINDS, settle
from llm_triage.models import folders
from llm_triage.models.devices import context_length, free_memory, pick_devices
from llm_triage.models.targets import find_targets
from llm_triage.models.weight_files import weight_files
from llm_triage.pipeline.forecast import (
    ASSUMED_DISK_RATE,
    ASSUMED_FIXED_SECONDS,
    Forecast,
    new_forecast,
)
from llm_triage.session.planning import estimate_memory, without_fisher
from llm_triage.session.request import Request
from llm_triage.verdict.rule import looks_of


def is_configuration_alone(request: Request) -> bool:
    folder = Path(request.base) if isinstance(request.base, str | Path) else None
    if folder is None or not (folder / "config.json").is_file():
        return False
    return not weight_files(folder, "model", request.runtime)


def from_configuration(request: Request, folder: Path) -> Forecast:
    """A plan for full windows, on hardware that need not be at hand."""
    protocol, runtime = request.full_protocol(), request.runtime
    with suppress(InputError):  # with no input at all, it is the plan of the shifts
        request = settle(request)
    has_shifts = len(request.evidence.needs) == len(ROLES)
    if runtime.device == "cuda" and runtime.memory:
        kind, count, free = "cuda", runtime.gpus or 1, int(runtime.memory)
    else:
        try:
            devices = pick_devices(runtime.device, runtime.gpus)
        except InputError as error:
            raise InputError(
                f"{error.message}. To plan for other GPUs, add --memory 80GB"
            ) from error
        kind, count = devices[0].type, len(devices)
        free = int(runtime.memory or min(map(free_memory, devices)))
    name = (
        {"cuda": "bfloat16", "cpu": "float32"}[kind] if protocol.dtype == "auto" else protocol.dtype
    )
    model = folders.skeleton(folders.read_config(folder, runtime), runtime)
    length = min(protocol.max_length, context_length(model.config))
    protocol = protocol.model_copy(update={"max_length": length})
    matrices = find_targets(model, protocol.targets)
    memory = estimate_memory(model, matrices, protocol, getattr(torch, name), kind, set(), runtime)
    memory = memory if has_shifts else without_fisher(memory)
    planned = plan(memory, free, count, runtime.batch_tokens)

    roles = find_benchmark(request.benchmark).corpora
    subsets = protocol.subsets * max(3, sum(map(len, roles.values()))) * has_shifts
    checkpoints = len(request.named_checkpoints()) if request.checkpoints else 1
    shifts = (1 + checkpoints) * subsets * _a_subset(memory, planned, protocol)
    reading = (1 + checkpoints) * model.num_parameters() * memory.dtype.itemsize / ASSUMED_DISK_RATE
    evidence, uncounted = {}, []
    for asked, options in request.evidence.kinds.items():
        if assumed := KINDS[asked].part("measure", "assumed_cost"):
            cost = assumed(options, checkpoints)
            evidence[asked] = traffic.forwards(memory, planned, cost).seconds(memory)
        elif asked != "shifts":
            uncounted.append(asked)
    levels = subsets * len(set(protocol.metrics) - {"ppl"}) * memory.held_level
    rate = traffic.ASSUMED_FLOPS[kind][memory.dtype.itemsize]
    message = (
        "The folder has no weights, so no other input was checked. The plan is for full windows "
        "of large corpora. The time is a forecast, not a measurement: it assumes "
        f"{rate / 1e12:g} TFLOPS in {name}, and {traffic.ASSUMED_BANDWIDTH[kind] / 1e9:g} GB/s"
        + f". It leaves out {', '.join(uncounted)}"
        * bool(uncounted)
    )
    made = new_forecast(
        memory,
        planned,
        protocol,
        subsets * len(protocol.metrics),
        shifts + reading + sum(evidence.values()) + ASSUMED_FIXED_SECONDS,
        min(levels, runtime.cache_size) if runtime.cache else 0,
        [Notice(code="configuration-alone", message=message)],
    )
    made.evidence = evidence
    if protocol.quick:
        made.least_seconds = made.seconds - shifts * (1 - looks_of(protocol)[0] / protocol.subsets)
    return made


def _a_subset(memory: MemoryEstimate, planned: Plan, protocol: Protocol) -> float:
    """Seconds, for one model and a large corpus. The sketch's pilot is included."""
    seconds = 0.0
    for work in memory.workloads:
        passes = 2.0 * protocol.probe_count
        if work.estimator == "cofi":
            pilot_share = min(1, PILOT_GROUPS * work.group_tokens[1] / work.total_tokens)
            passes = float("cofi" in protocol.metrics)
            passes += pilot_share / 2 * (protocol.sketch > 1)
        elif work.estimator in GAUSS_NEWTON:
            passes = 1
        passed = passes * planned.parts * work.total_tokens
        seconds += traffic.gradients(memory, planned, work, passed).seconds(memory)
    if "ppl" in protocol.metrics:
        seconds += traffic.forwards(memory, planned, 50_000 * perplexity.WINDOW / 512).seconds(
            memory
        )
    return seconds
