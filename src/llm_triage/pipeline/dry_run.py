"""--dry-run: check every input, and say what the audit would take."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import torch
from pydantic import Field

from llm_triage.core.progress import duration
from llm_triage.core.records import Notice, Record
from llm_triage.core.settings import GAUSS_NEWTON, ROLES, Protocol
from llm_triage.curvature import perplexity, shift, traffic
from llm_triage.curvature.engine import Engine
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.hessian import hessian
from llm_triage.curvature.memory import MemoryEstimate, Plan, plan
from llm_triage.curvature.sketch import PILOT_GROUPS, pilot
from llm_triage.data.benchmarks import find_benchmark
from llm_triage.data.data import is_given
from llm_triage.errors import InputError
from llm_triage.evidence.registry import KINDS, settle
from llm_triage.evidence.shifts.confidence import block_units
from llm_triage.evidence.shifts.rounding import base_rounding, on_rounding
from llm_triage.evidence.shifts.units import Unit, perplexity_windows, plan_units
from llm_triage.inference.batches import tokens
from llm_triage.inference.prompts import EvalContext
from llm_triage.models import folders
from llm_triage.models.compatibility import vocabulary
from llm_triage.models.devices import context_length, dtype_name, free_memory, pick_devices
from llm_triage.models.targets import find_targets
from llm_triage.models.weight_files import weight_files
from llm_triage.pipeline.audit import open_audit
from llm_triage.pipeline.driver import input_warnings, plan_evidence
from llm_triage.results.audit import CorpusInfo
from llm_triage.session.description import corpus_infos
from llm_triage.session.inspection import inspect_all
from llm_triage.session.model import Model
from llm_triage.session.planning import estimate_memory, without_fisher
from llm_triage.session.request import Request
from llm_triage.session.session import Session, open_session
from llm_triage.verdict.rule import looks_of

TIMED_SAMPLES = 16
ASSUMED_DISK_RATE = 1e9
ASSUMED_FIXED_SECONDS = 10  # importing the libraries, and writing the report


class Forecast(Record):
    matrices: int
    parameters: int
    dtype: str
    device: str
    devices: int
    parts: int
    batch_tokens: int
    units: int
    units_saved: int = 0
    seconds: float
    least_seconds: float | None = None
    """For a plan from a configuration alone, if --quick is sure of the class at its first look."""
    memory_bytes: int
    """The peak on the fullest device. On a CPU, of the whole process."""
    host_bytes: int
    """The base's q, or what a kind of evidence holds if that is more."""
    disk_bytes: int
    evidence: dict[str, float] = Field(default_factory=dict)
    """The seconds of each further kind, which `seconds` includes."""
    corpora: list[CorpusInfo] = []  # noqa: RUF012 - pydantic copies defaults
    warnings: list[Notice]

    def __str__(self) -> str:
        least = self.least_seconds
        sooner = f", or {duration(least)} if the class is clear" if least else ""
        shifts = bool(self.units)
        lines = [
            *[f"Target set: {self.matrices} matrices, {self.parameters:,} parameters"] * shifts,
            *(
                f"Corpus: {c.name} ({c.role}), {c.documents:,} documents, "
                f"{c.subsets} × {c.samples} samples, {c.tokens:,} tokens"
                for c in self.corpora
            ),
            f"Plan: {self.dtype} on {self.devices} × {self.device}, {self.batch_tokens} tokens a "
            "pass at most" + f", the target set in {self.parts} part(s)" * shifts,
            *[f"Units: {self.units}, of which {self.units_saved} are saved already"] * shifts,
            *(f"Evidence: {name}, up to about {duration(s)}" for name, s in self.evidence.items()),
            f"Time: about {duration(self.seconds)} with one worker{sooner}",
            f"Memory: about {self.memory_bytes / 1e9:.1f} GB on each device; "
            f"{self.host_bytes / 1e9:.1f} GB on the host",
            f"Disk: up to {self.disk_bytes / 1e9:.1f} GB of cache",
            *(f"warning: {warning}" for warning in self.warnings),
        ]
        return "\n".join(lines)


def forecast(request: Request) -> Forecast:
    """Times the first pass of each metric on each corpus. Writes nothing.

    For a run that is added to, it is the further evidence alone.
    """
    if _is_configuration_alone(request):
        return _from_configuration(request, Path(str(request.base)))
    started, resident = time.monotonic(), psutil.Process().memory_info().rss
    if request.earlier:
        planned = plan_evidence(session := open_session(request))
    else:
        session, planned = open_audit(request)
    warnings = [*session.all_warnings(), *input_warnings(planned)]
    if is_given(request.retain):
        message = "The time is for all of --retain as the adjacent corpus, and without the choice"
        warnings.append(Notice(code="not-chosen", message=message))
    checkpoints = inspect_all(session)
    for c in checkpoints:
        notices = [*c.warnings, *([c.error] if c.error else [])]
        warnings += [n.model_copy(update={"subjects": [c.name, *n.subjects]}) for n in notices]
    alive = [c for c in checkpoints if c.status == "ok"]
    units = []
    if planned.pop("shifts", None):
        units = [*plan_units(session), *(unit for some in block_units(session) for unit in some)]
    todo = {
        unit.id: [
            c.name
            for c in alive
            if session.cache.read(unit.sums_key(session, c.fingerprint)) is None
        ]
        for unit in units
    }
    pending = [unit for unit in units if todo[unit.id]]
    kept = (unit for unit in pending if unit.metric != "ppl" and unit.keeps_base)
    written = sum(not session.cache.has_arrays(unit.key) for unit in kept)
    disk = (
        min(written * session.memory.held_level, session.cache.limit)
        if session.cache.enabled
        else 0
    )
    if units:
        warnings += on_rounding(session, base_rounding(session, units, keep=False))
    seconds = time.monotonic() - started + disk / ASSUMED_DISK_RATE + ASSUMED_FIXED_SECONDS
    seconds += _time_units(session, pending, todo) if pending else 0
    made = _forecast(
        session.memory, session.plan, session.protocol, len(units), seconds, disk, warnings
    )
    made.units_saved, made.corpora = len(units) - len(pending), corpus_infos(session)
    if planned:
        rate = Model.base(session).evaluate(partial(_seconds_a_forward_token, session))
        made.evidence = {
            name: rate * one.total_cost(len(alive), one.uses_reference)
            for name, one in planned.items()
        }
        made.seconds += sum(made.evidence.values())
        made.host_bytes = max(made.host_bytes, *(one.host_bytes for one in planned.values()))
    if session.memory.device_type == "cpu":
        stored = [
            p for p in session.base.read().model.parameters() if p.dtype != session.placement.dtype
        ]
        made.memory_bytes += resident + sum(p.nbytes for p in stored)
    return made


class _Enough(Exception):
    """The first pass has been timed."""


def _time_units(session: Session, units: list[Unit], todo: dict[str, list[str]]) -> float:
    runner = session.runner
    seconds = _timed(partial(runner.run, session.base, lambda engine: None))  # with the self-check
    opening: dict[str, float] = {}
    for name in {name for names in todo.values() for name in names}:
        source = session.checkpoints[name]
        if source.kind not in opening:  # and back: the base's next turn pays for the swap
            opening[source.kind] = _timed(partial(runner.run, source, lambda engine: None))
            if source.kind == "full":
                opening["base"] = _timed(partial(runner.run, session.base, lambda engine: None))
    largest = max(session.matrices, key=lambda matrix: matrix.size)
    q = torch.rand(largest.rows, largest.columns, device=session.placement.devices[0])
    one = min(_timed(lambda: shift.squared_norm(shift.level(q.clone()), None, 0)) for _ in range(3))
    closing = one * session.memory.target_size / session.protocol.sketch / largest.size
    rates: dict[tuple[str, int], float] = {}
    for unit in units:
        if (kind := (unit.metric, id(unit.corpus))) not in rates:
            rates[kind] = runner.run(session.base, partial(_seconds_a_token, session, unit))
        turns = Counter(session.checkpoints[name].kind for name in todo[unit.id])
        turns["base"] = not session.cache.has_arrays(unit.key)
        a_turn = unit.cost * rates[kind] * (1 if unit.metric == "ppl" else session.plan.parts)
        a_turn += 0 if unit.metric == "ppl" else closing
        seconds += sum(count * (a_turn + opening.get(k, 0)) for k, count in turns.items())
        if session.protocol.sketch > 1 and unit.metric != "ppl" and turns["base"]:
            seconds += rates[kind] * sum(map(tokens, pilot(unit.samples, session.protocol)))
    return seconds


def _seconds_a_token(session: Session, unit: Unit, engine: Engine) -> float:
    def stop(tokens: float) -> None:
        if engine.placed.device.type == "cuda":
            torch.cuda.synchronize()
        raise _Enough((time.monotonic() - started) / tokens)

    step = session.protocol.sketch * session.plan.parts
    rows = {m: None if step == 1 else torch.arange(0, m.rows, step) for m in session.matrices}
    windows = perplexity_windows(session, unit.samples) if unit.metric == "ppl" else []
    engine, started = replace(engine, advance=stop), time.monotonic()
    try:
        if unit.metric == "cofi":
            fisher(engine, unit.samples, rows, session.protocol)
        elif unit.metric == "chess":
            hessian(
                engine, unit.samples, rows, session.protocol, "", vocabulary(session.base.shape)
            )
        else:
            engine.nll(windows[1:] or windows)  # the first window alone scores every token
    except _Enough as enough:
        return float(enough.args[0])
    return 0.0


def _seconds_a_forward_token(session: Session, context: EvalContext) -> float:
    samples = session.subsets[0][:TIMED_SAMPLES]
    return min(_timed(partial(context.token_scores, samples)) for _ in range(2)) / tokens(samples)


def _timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def _is_configuration_alone(request: Request) -> bool:
    folder = Path(request.base) if isinstance(request.base, str | Path) else None
    if folder is None or not (folder / "config.json").is_file():
        return False
    return not weight_files(folder, "model", request.runtime)


def _from_configuration(request: Request, folder: Path) -> Forecast:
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
    made = _forecast(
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


def _forecast(
    memory: MemoryEstimate,
    planned: Plan,
    protocol: Protocol,
    units: int,
    seconds: float,
    disk: int,
    warnings: list[Notice],
) -> Forecast:
    if protocol.quick:
        message = "The time is for every subset: --quick stops as soon as the class is sure"
        warnings = [*warnings, Notice(code="quick-stops-early", message=message)]
    return Forecast(
        matrices=len(memory.matrices),
        parameters=memory.target_size,
        dtype=dtype_name(memory.dtype),
        device=memory.device_type,
        devices=planned.devices,
        parts=planned.parts,
        batch_tokens=planned.batch_tokens,
        units=units,
        seconds=seconds,
        memory_bytes=planned.bytes,
        host_bytes=memory.held_level,
        disk_bytes=disk,
        warnings=warnings,
    )
